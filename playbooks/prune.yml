---
# One job for each machine, after a rollout has succeeded.
- name: Remove old releases
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Remove what no worker and no rollback needs
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.prune }}"
      changed_when: true
