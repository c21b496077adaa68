---
- name: Compile a component
  hosts: all
  gather_facts: false
  vars:
    # A build runs the stack's own commands, and has no need of root.
    ansible_become: false
  tasks:
    - name: Build in a folder of its own
      block:
        - name: Send the sources
          ansible.builtin.copy:
            src: "{{ job.local }}/"
            dest: "{{ job.folder }}/"
            mode: "0600"
            directory_mode: "0700"

        - name: Run the build command
          ansible.builtin.command:
            argv: "{{ rpc }}"
            stdin: "{{ job.request }}"
          changed_when: true

        - name: List the wheels and the log
          ansible.builtin.find:
            paths: "{{ job.folder }}/out"
          register: built

        - name: Fetch them
          ansible.builtin.fetch:
            src: "{{ item.path }}"
            dest: "{{ job.local }}/out/"
            flat: true
          loop: "{{ built.files }}"
      always:
        - name: Remove the folder
          ansible.builtin.file:
            path: "{{ job.folder }}"
            state: absent
