---
# One job for each router. A running router is never restarted: that would cut its clients off.
- name: Install the router's unit
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Keep the earlier files
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.keep }}"
      changed_when: true

    - name: Create its folder
      ansible.builtin.file:
        path: "{{ job.env_file | dirname }}"
        state: directory
        mode: "0755"

    - name: Write its environment
      ansible.builtin.copy:
        content: "{{ job.env }}"
        dest: "{{ job.env_file }}"
        mode: "0600"
      no_log: true

    - name: Write its unit
      ansible.builtin.copy:
        content: "{{ job.unit_text }}"
        dest: "{{ job.unit_file }}"
        mode: "{{ job.unit_mode }}"

    - name: Remove the drop-ins that would override it
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ job.drop_ins }}"

    - name: Leave out the workers that no rollout has admitted yet
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.hold }}"
      changed_when: false

    - name: Start it unless it runs
      ansible.builtin.systemd_service:
        name: "{{ job.unit }}.service"
        daemon_reload: true
        enabled: true
        state: started
