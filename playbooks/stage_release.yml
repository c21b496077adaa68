---
# One job for each machine that lacks an intact copy of the release. Every worker keeps serving.
- name: Stage a release
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Send the base and the overlay
      ansible.builtin.copy:
        src: "{{ item.source }}"
        dest: "{{ item.folder }}/"
        mode: "0644"
        directory_mode: "0755"
      loop: "{{ job.uploads }}"

    - name: Assemble and verify the release
      ansible.builtin.command:
        argv: "{{ agent }}"
        stdin: "{{ job.assemble }}"
      changed_when: true
