---
# One job for each drained worker. Its unit's files stay as they are.
- name: Restart or retire a worker
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Do it all, if the server was started by hand
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.by_hand }}"
      register: by_hand
      changed_when: true

    - name: Go on only with a unit
      when: (by_hand.stdout | split("dsv4ops-reply:") | last | from_json).result
      ansible.builtin.meta: end_host

    - name: Stop the worker
      ansible.builtin.systemd_service:
        name: "{{ job.unit }}.service"
        state: stopped
        enabled: "{{ omit if job.start else false }}"

    # A unit stopped between two crashes keeps its count of restarts, so its next start would look like a crash.
    - name: Forget earlier crashes  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [systemctl, reset-failed, "{{ job.unit }}.service"]
      changed_when: true
      failed_when: false

    - name: Stay down until the decode workers have noticed
      when: job.start and job.pause > 0
      ansible.builtin.command:
        argv: [sleep, "{{ job.pause }}"]
      changed_when: false

    - name: Start the worker
      when: job.start
      ansible.builtin.systemd_service:
        name: "{{ job.unit }}.service"
        daemon_reload: true
        state: started
