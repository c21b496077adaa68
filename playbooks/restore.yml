---
# One job for each drained worker. It needs only what is on the host: no build, no download.
- name: Restore what a worker ran before
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Put the earlier unit back
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.put_back }}"
      register: restored
      changed_when: true

    - name: Start the worker
      when: (restored.stdout | split("dsv4ops-reply:") | last | from_json).result
      ansible.builtin.systemd_service:
        name: "{{ job.unit }}.service"
        state: started
