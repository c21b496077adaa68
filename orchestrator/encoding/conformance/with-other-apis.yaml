# The Messages and Responses APIs. All cases are model-written.
version: 1
synthetic: true
define:
  - &ask {role: user, content: "Which bed has the leeks?"}
  - &answer {role: assistant, content: The north bed.}
  - &again {role: user, content: "And the kale?"}
  - &schema {type: object, properties: {path: {type: string}}}
  - &note {name: open_note, description: Open a note., input_schema: *schema}
  - &thought {type: thinking, thinking: It is in the plan., signature: ""}
  - &use {type: tool_use, id: toolu_a, name: open_note, input: {path: beds.md}}
  - &result {role: user, content: [{type: tool_result, tool_use_id: toolu_a, content: "leeks: north"}]}
  - &call {type: function_call, call_id: call_a, name: open_note, arguments: '{"path":"beds.md"}'}
  - &output {type: function_call_output, call_id: call_a, output: "leeks: north"}
cases:
  - name: messages-turns
    api: messages
    rule: prompt-format
    oracle: recipe
    why: The bundled encoder knows only chat. The plainest conversation on this API.
    request: {system: You look after an allotment., messages: [*ask, *answer, *again]}
  - name: messages-tool-loop
    api: messages
    rule: tool-loop
    oracle: recipe
    why: The bundled encoder knows only chat.
    request: {messages: [*ask, {role: assistant, content: [*use]}, *result]}
  - name: messages-system-blocks
    api: messages
    rule: system-blocks
    oracle: recipe
    why: The bundled encoder knows only chat. Coding agents send their system prompt so.
    request:
      system: [{type: text, text: You look after an allotment.}, {type: text, text: Be brief.}]
      messages: [*ask]
  - name: messages-thinking-enabled
    api: messages
    rule: messages-thinking
    oracle: recipe
    why: The bundled encoder knows only chat.
    request: {thinking: {type: enabled, budget_tokens: 1024}, output_config: {effort: low}, messages: [*ask]}
  - name: messages-thinking-blocks
    api: messages
    rule: messages-thinking
    oracle: recipe
    why: The bundled encoder knows only chat. With tools on offer, the reasoning is kept.
    mode: think
    request: {tools: [*note], messages: [*ask, {role: assistant, content: [*thought, *use]}, *result]}

  - name: responses-one-turn
    rule: prompt-format
    oracle: recipe
    why: The bundled encoder knows only chat. The plainest request on this API.
    request: {instructions: You look after an allotment., input: "Which bed has the leeks?"}
  - name: responses-parts
    rule: responses-history
    oracle: recipe
    why: The bundled encoder knows only chat. Clients send earlier turns back as parts.
    request:
      input:
        - {role: user, content: [{type: input_text, text: "Which bed has the leeks?"}]}
        - {type: message, id: msg_a, status: completed, role: assistant, content: [{type: output_text, text: The north bed., annotations: []}]}
        - *again
  - name: responses-routed
    rule: routed-responses
    oracle: recipe
    why: The bundled encoder knows only chat. The router drops empty annotations, and sends a null for stream.
    request:
      input:
        - *ask
        - {type: message, id: msg_a, status: completed, role: assistant, content: [{type: output_text, text: The north bed.}]}
        - *again
  - name: responses-by-id
    rule: responses-history
    oracle: recipe
    why: The bundled encoder knows only chat. The server holds the earlier turns, and the instructions stand once.
    by_id: true
    request: {instructions: You look after an allotment., input: [*ask, *answer, *again]}
  - name: responses-earlier-call
    rule: responses-history
    oracle: recipe
    why: The bundled encoder knows only chat.
    request: {input: [*ask, *call, *output]}
  - name: responses-earlier-call-with-id
    rule: responses-history
    oracle: recipe
    why: The bundled encoder knows only chat. A call as the server returned it.
    request: {input: [*ask, {<<: *call, id: fc_a}, *output]}
  - name: responses-effort
    rule: responses-history
    oracle: recipe
    why: The bundled encoder knows only chat. An effort starts thinking.
    mode: think
    request: {input: [*ask]}
  - name: responses-tool-loop
    rule: responses-history
    oracle: recipe
    why: The bundled encoder knows only chat. With tools on offer, the reasoning is kept.
    mode: think
    request:
      tools: [{type: function, name: open_note, description: Open a note., parameters: *schema}]
      input:
        - *ask
        - {type: reasoning, id: rs_a, summary: [], content: [{type: reasoning_text, text: It is in the plan.}]}
        - {<<: *call, id: fc_a}
        - *output
