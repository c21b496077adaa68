---
# One job for each machine. Every worker keeps serving: a new unit takes effect only in switch.yml.
- name: Stage a release and its deployments
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Send the base and compiled kernels
      ansible.builtin.copy:
        src: "{{ item.source }}"
        dest: "{{ item.folder }}/"
        mode: "0644"
        directory_mode: "0755"
      loop: "{{ job.uploads }}"

    - name: Assemble the release, and write the units, environments and keys
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.install }}"
      changed_when: true
