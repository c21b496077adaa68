# Plain conversations, and where each kind of message stands. All cases are model-written.
version: 1
synthetic: true
define:
  - &system {role: system, content: You advise the crew of a small ferry.}
  - &late {role: system, content: Give distances in nautical miles.}
  - &ask {role: user, content: "How far is the north pier?"}
  - &answer {role: assistant, content: About three miles.}
  - &again {role: user, content: "And the lighthouse?"}
cases:
  - name: one-turn
    rule: prompt-format
    oracle: bundled
    why: The smallest prompt; the references agree.
    mode: non-think
    request: {messages: [*ask]}
  - name: one-turn-thinking
    rule: prompt-format
    oracle: bundled
    why: The header opens a reasoning block; the references agree.
    mode: think
    request: {messages: [*ask]}
  - name: system-text
    rule: prompt-format
    oracle: bundled
    why: System text has no role token; the references agree.
    mode: non-think
    request: {messages: [*system, *ask]}
  - name: empty-system
    rule: prompt-format
    oracle: bundled
    why: It adds nothing; the references agree.
    mode: think
    request: {messages: [{role: system, content: ""}, *ask]}
  - name: adjacent-users
    rule: prompt-format
    oracle: bundled
    why: They merge into one turn with a blank line; the references agree.
    mode: non-think
    request: {messages: [*ask, *again]}
  - name: whitespace-and-scripts
    rule: prompt-format
    oracle: bundled
    why: Text is neither trimmed nor normalised, and a name is not shown; the references agree.
    mode: non-think
    request:
      messages:
        - {role: user, name: deck, content: "  Fähre\tcafe\u0301 渡轮 ⛴️\r\n\n12345 "}
        - {role: assistant, content: "\n ok \n"}
        - *again
  - name: aborted-reply
    rule: prompt-format
    oracle: bundled
    why: An empty assistant turn is still a turn; the references agree.
    mode: non-think
    request: {messages: [*ask, {role: assistant, content: ""}, *again]}
  - name: leading-reminder
    rule: prompt-format
    oracle: bundled
    why: A reminder has a token of its own; the references agree.
    mode: think
    request: {messages: [*system, {role: latest_reminder, content: The tide turns at noon.}, *ask]}

  - name: two-systems
    rule: message-placement
    oracle: recipe
    why: The bundled encoder runs them together.
    mode: non-think
    request: {messages: [*system, *late, *ask]}
  - name: system-after-assistant
    rule: message-placement
    oracle: recipe
    why: The bundled encoder leaves it between two turns with no role.
    mode: think
    request: {messages: [*system, *ask, *answer, *late, *again]}
  - name: system-before-assistant
    rule: message-placement
    oracle: recipe
    why: The bundled encoder drops the assistant's header.
    mode: non-think
    request: {messages: [*ask, *late, *answer, *again]}
  - name: system-last
    rule: message-placement
    oracle: recipe
    why: The bundled encoder drops the generation header.
    mode: think
    request: {messages: [*ask, *late]}
  - name: system-only
    rule: message-placement
    oracle: recipe
    why: The bundled encoder writes no generation header.
    mode: non-think
    request: {messages: [*system]}
  - name: system-after-last-answer
    rule: message-placement
    oracle: recipe
    why: The bundled encoder writes no generation header, and keeps reasoning that is old.
    mode: think
    request: {messages: [*ask, {<<: *answer, reasoning_content: The chart says three.}, *late]}
  - name: greeting-first
    rule: message-placement
    oracle: recipe
    why: The bundled encoder glues the greeting to the system text.
    mode: non-think
    request: {messages: [*system, {role: assistant, content: Welcome aboard.}, *ask]}
  - name: adjacent-assistants
    rule: message-placement
    oracle: recipe
    why: The bundled encoder gives the second no header.
    mode: think
    request: {messages: [*ask, *answer, {role: assistant, content: Less at high water.}, *again]}
  - name: trailing-reminder
    rule: message-placement
    oracle: recipe
    why: The bundled encoder puts it inside the reply.
    mode: think
    request: {messages: [*ask, {role: latest_reminder, content: The tide turns at noon.}]}

  - name: developer-first
    rule: developer-role
    oracle: recipe
    why: The bundled encoder reserves the role for another use.
    mode: non-think
    request: {messages: [{<<: *system, role: developer}, *ask]}
  - name: developer-first-thinking
    rule: developer-role
    oracle: recipe
    why: The bundled encoder deletes the message.
    mode: think
    request: {messages: [{<<: *system, role: developer}, *ask, *answer, *again]}

  - name: prefix
    rule: continuation
    oracle: bundled
    why: DeepSeek's flag; the references agree.
    mode: non-think
    request: {messages: [*ask, {role: assistant, content: It is about, prefix: true}]}
  - name: prefix-thinking
    rule: continuation
    oracle: bundled
    why: The reasoning is closed before the answer goes on; the references agree.
    mode: think
    request:
      messages: [*ask, {role: assistant, reasoning_content: The chart says three., content: It is about, prefix: true}]
  - name: prefix-inside-reasoning
    rule: continuation
    oracle: recipe
    why: The bundled encoder cannot leave a reasoning block open.
    mode: think
    request: {messages: [*ask, {role: assistant, reasoning_content: The chart says, content: "", prefix: true}]}
  - name: continue-final-message
    rule: continuation
    oracle: bundled
    why: SGLang's flag means the same as a prefix; the references agree.
    mode: non-think
    request: {continue_final_message: true, messages: [*ask, {role: assistant, content: It is about}]}
  - name: continue-final-message-thinking
    rule: continuation
    oracle: bundled
    why: The answer must not land in the reasoning block; the references agree.
    mode: think
    request: {continue_final_message: true, messages: [*ask, {role: assistant, content: It is about}]}
  - name: final-assistant
    rule: final-assistant
    oracle: recipe
    why: The bundled encoder writes no generation header.
    mode: non-think
    request: {messages: [*ask, *answer]}

  - name: task-title
    rule: quick-task
    oracle: bundled
    why: Only the bundled encoder has quick tasks; this token replaces the header.
    mode: non-think
    request: {task: title, messages: [*ask]}
  - name: task-action
    rule: quick-task
    oracle: bundled
    why: Only the bundled encoder has quick tasks; this token follows the header.
    mode: think
    request: {task: action, messages: [*ask]}
