---
# One job for each router. Nothing is started or stopped.
- name: Undo the last change to the router's unit
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Put the earlier files back
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.put_back }}"
      changed_when: true
