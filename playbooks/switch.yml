---
# One job for each drained worker. A canary runs it twice, to have its GPUs free in between.
- name: Switch a worker to a deployment
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  vars:
    started_as: "{{ (remembered.stdout | split('dsv4ops-reply:') | last | from_json).result }}"
  tasks:
    - name: Keep the present unit for a rollback
      when: job.stop
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.remember }}"
      register: remembered
      changed_when: true

    - name: Stop the worker
      when: job.stop and "unit" in started_as
      ansible.builtin.systemd_service:
        name: "{{ job.unit }}.service"
        state: stopped

    - name: Stop the server or the container that was started by hand
      when: job.stop and "by hand" in started_as
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.stop_by_hand }}"
      changed_when: true

    # A unit stopped between two crashes keeps its count of restarts, so its next start would look like a crash.
    - name: Forget earlier crashes  # noqa: command-instead-of-module
      when: job.start
      ansible.builtin.command:
        argv: [systemctl, reset-failed, "{{ job.unit }}.service"]
      changed_when: true
      failed_when: false

    - name: Remove stray drop-ins
      when: job.start
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ job.set_aside }}"

    - name: Install the unit
      when: job.start
      ansible.builtin.copy:
        src: "{{ job.staged_unit }}"
        remote_src: true
        dest: "{{ job.unit_file }}"
        mode: preserve  # a unit that holds a secret is staged for root alone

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
        enabled: true
        state: started
