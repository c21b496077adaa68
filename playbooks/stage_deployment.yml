---
# One job for each worker. Its unit is written beside the live one, and takes effect only in switch.yml.
- name: Stage a deployment
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Write the unit, the environment and the keys
      ansible.builtin.command:
        argv: "{{ agent }}"
        stdin: "{{ job.write }}"
      changed_when: true
