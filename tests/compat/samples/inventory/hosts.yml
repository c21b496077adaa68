prefill:
  hosts:
    prefill1:
      ansible_host: 10.213.78.10
    prefill2:
      ansible_host: 10.213.78.11
decode:
  hosts:
    decode1:
      ansible_host: 10.213.78.12
    decode2:
      ansible_host: 10.213.78.13
router:
  hosts:
    router1:
      ansible_host: 10.213.78.14
canary:
  hosts:
    prefill1:
    decode1:
builder:
  hosts:
    router1:
