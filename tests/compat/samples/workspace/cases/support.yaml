version: 1
synthetic: true
define:
  - &history
    - {role: user, content: "Where is my parcel?"}
    - {role: assistant, reasoning_content: I need the number., content: "Which order?"}
    - {role: user, content: The last one.}
cases:
  - name: support-bot-follow-up
    mode: think
    oracle: recipe
    rule: reasoning-without-tools
    why: The bundled encoder has no option for it.
    request:
      messages: *history
  - name: support-bot-private
    mode: non-think
    oracle: bundled
    synthetic: false
    request:
      messages: *history
