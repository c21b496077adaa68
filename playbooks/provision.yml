---
# One job for each runtime that a machine needs. It never touches one that is complete, which a worker may be using.
- name: Provide a service user and a runtime
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.free
  tasks:
    - name: Create the service's user
      when: job.create_user
      ansible.builtin.user:
        name: "{{ job.user }}"
        system: true
        home: "/var/lib/{{ job.user }}"
        shell: /usr/sbin/nologin

    - name: Pull the image
      when: job.image | length > 0
      ansible.builtin.command:
        argv: "{{ rpc }}"
        stdin: "{{ job.pull }}"
      changed_when: true

    - name: Build the runtime
      when: job.venv | length > 0
      block:
        - name: Send the wheels
          when: job.wheels_from | length > 0
          ansible.builtin.copy:
            src: "{{ job.wheels_from }}/"
            dest: "{{ job.wheelhouse }}/"
            mode: "0644"
            directory_mode: "0755"

        - name: Create the environment
          ansible.builtin.command:
            argv: ["/bin/sh", "-c", 'umask 022 && exec "$@"', "sh", "{{ job.system_python }}", "-m", "venv", "--clear", "{{ job.venv }}"]
          changed_when: true

        - name: Write its requirements
          ansible.builtin.copy:
            content: "{{ job.requirements }}"
            dest: "{{ job.venv }}/requirements.txt"
            mode: "0600"

        - name: Install them
          ansible.builtin.pip:
            executable: "{{ job.venv }}/bin/pip"
            requirements: "{{ job.venv }}/requirements.txt"
            extra_args: "{{ job.pip_arguments }}"
            umask: "0022"

        - name: Mark it complete
          ansible.builtin.copy:
            content: ""
            dest: "{{ job.venv }}/.complete"
            mode: "0644"
