# Mode, effort and response format. All cases are model-written.
version: 1
synthetic: true
define:
  - &ask [{role: user, content: "Is 221 a prime?"}]
  - &briefed [{role: system, content: Be brief.}, {role: user, content: "Is 221 a prime? Answer in JSON."}]
cases:
  - name: effort-high
    rule: effort-text
    oracle: bundled
    why: Only the checkpoint knows its paragraphs.
    mode: think
    request: {reasoning_effort: high, messages: *ask}
  - name: effort-max
    rule: effort-text
    oracle: bundled
    why: Only the checkpoint knows its paragraphs.
    mode: think
    request: {reasoning_effort: max, messages: *ask}
  - name: effort-max-before-system
    rule: effort-text
    oracle: bundled
    why: Only the checkpoint knows its paragraphs, which come before the system text.
    mode: think
    request: {reasoning_effort: max, messages: *briefed}
  - name: effort-max-in-template-arguments
    rule: effort-text
    oracle: bundled
    why: SGLang's other place for the effort; only the checkpoint knows its paragraphs.
    mode: think
    request: {chat_template_kwargs: {reasoning_effort: max}, messages: *ask}
  - name: effort-max-non-think
    rule: effort-text
    oracle: bundled
    why: There is no paragraph outside thinking mode; the references agree.
    mode: non-think
    request: {reasoning_effort: max, messages: *ask}

  # These set the mode in the words under test.
  - name: thinking-enabled
    rule: thinking-switches
    oracle: recipe
    why: The bundled encoder reads no request fields.
    request: {thinking: {type: enabled}, reasoning_effort: low, messages: *ask}
  - name: thinking-disabled
    rule: thinking-switches
    oracle: recipe
    why: The bundled encoder reads no request fields.
    request: {thinking: {type: disabled}, messages: *ask}
  - name: thinking-disabled-despite-effort
    rule: thinking-switches
    oracle: recipe
    why: The bundled encoder reads no request fields. If the switch is lost on the way, the prompt grows.
    request: {thinking: {type: disabled}, reasoning_effort: max, messages: *ask}
  - name: effort-starts-thinking
    rule: thinking-switches
    oracle: recipe
    why: The bundled encoder reads no request fields.
    request: {reasoning_effort: low, messages: *ask}
  - name: effort-none
    rule: thinking-switches
    oracle: recipe
    why: The bundled encoder reads no request fields.
    request: {reasoning_effort: none, messages: *ask}
  - name: effort-minimal
    rule: thinking-switches
    oracle: recipe
    why: The bundled encoder does not know this level, which means low.
    mode: think
    request: {reasoning_effort: minimal, messages: *ask}
  - name: effort-xhigh
    rule: thinking-switches
    oracle: recipe
    why: The bundled encoder does not know this level, which means high.
    mode: think
    request: {reasoning_effort: xhigh, messages: *ask}
  - name: effort-nested-max
    rule: thinking-switches
    oracle: bundled
    why: Another spelling of effort max; only the checkpoint knows its paragraphs.
    mode: think
    request: {reasoning: {effort: max}, messages: *ask}

  - name: server-default-mode
    rule: reply-split
    oracle: bundled
    why: The server may choose any mode and effort, but must read its reply in the same mode.
    request: {messages: *ask}

  - name: json-schema
    rule: response-format
    oracle: bundled
    why: The schema follows the system text; the references agree.
    mode: non-think
    request:
      messages: *briefed
      response_format:
        type: json_schema
        json_schema:
          name: verdict
          schema: {type: object, properties: {prime: {type: boolean}}, required: [prime]}
  - name: json-mode
    rule: response-format
    oracle: either
    why: Recipe asks for JSON in words, and the bundled encoder can show the schema of any object. Both tell the model.
    mode: non-think
    request: {messages: *briefed, response_format: {type: json_object}}
