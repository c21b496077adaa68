# Tool declarations, calls and results, and the reasoning that tools keep. All cases are model-written.
version: 1
synthetic: true
define:
  - &stock
    type: function
    function:
      name: count_stock
      description: Count one item in the storeroom.
      parameters: {type: object, properties: {item: {type: string}}, required: [item]}
  - &order
    type: function
    function:
      name: place_order
      description: Order more of an item.
      parameters: {type: object, properties: {item: {type: string}, crates: {type: integer}}}
  - &ask {role: user, content: "Do we have enough flour?"}
  - &thought {role: assistant, reasoning_content: Two sacks came on Monday., content: "Yes, for this week."}
  - &again {role: user, content: "And yeast?"}
  - &history [*ask, *thought, *again]
  - &flour {id: call_a, type: function, function: {name: count_stock, arguments: '{"item":"flour"}'}}
  - &yeast {id: call_b, type: function, function: {name: count_stock, arguments: '{"item":"yeast"}'}}
  - &calls {role: assistant, reasoning_content: I should count it., content: Let me look., tool_calls: [*flour]}
  - &result {role: tool, tool_call_id: call_a, content: 2 sacks}
cases:
  - name: history-without-tools
    rule: reasoning-without-tools
    oracle: bundled
    why: The references agree that it is dropped.
    mode: think
    request: {messages: *history}
  - name: history-with-empty-tools
    rule: reasoning-without-tools
    oracle: bundled
    why: An empty list offers none; the references agree.
    mode: think
    request: {tools: [], messages: *history}
  - name: loop-without-tools
    rule: reasoning-without-tools
    oracle: bundled
    why: A result is a user turn, so even the reasoning of this loop is old; the references agree.
    mode: think
    request: {messages: [*ask, *calls, *result]}
  - name: history-with-tools
    rule: reasoning-with-tools
    oracle: bundled
    why: The references agree that it is kept, though no tool was called. This is no leak.
    mode: think
    request: {tools: [*stock], messages: *history}
  - name: history-with-tools-reasoning-omitted
    rule: reasoning-with-tools
    oracle: bundled
    why: The block is there and empty; the references agree.
    mode: think
    request: {tools: [*stock], messages: [*ask, {role: assistant, content: "Yes."}, *again]}
  - name: agent-follow-up
    rule: reasoning-with-tools
    oracle: bundled
    why: A finished loop keeps the reasoning of every step; the references agree.
    mode: think
    request:
      tools: [*stock, *order]
      messages: [{role: system, content: You run a bakery's storeroom.}, *ask, *calls, *result, *thought, *again]
  - name: history-non-think
    rule: reasoning-in-non-think
    oracle: bundled
    why: The references agree.
    mode: non-think
    request: {messages: *history}
  - name: history-non-think-with-tools
    rule: reasoning-in-non-think
    oracle: bundled
    why: The references agree.
    mode: non-think
    request: {tools: [*stock], messages: *history}
  - name: history-under-reasoning-key
    rule: reasoning-alias
    oracle: bundled
    why: Neither reference reads the key, so it is given the same history as reasoning_content.
    mode: think
    request:
      tools: [*stock]
      messages: [*ask, {role: assistant, reasoning: Two sacks came on Monday., content: "Yes."}, *again]

  - name: tools-without-system
    rule: tool-schemas
    oracle: bundled
    why: The references agree on a complete declaration.
    mode: non-think
    request: {tools: [*stock, *order], messages: [*ask]}
  - name: tools-after-system
    rule: tool-schemas
    oracle: bundled
    why: The references agree on a complete declaration, and keep its key order and its non-ASCII text.
    mode: think
    request:
      messages: [{role: system, content: You run a bakery's storeroom.}, *ask]
      tools:
        - type: function
          function:
            name: weigh
            description: "Wiegt \"Mehl\" in Säcken.\n面粉"
            parameters:
              required: [unit]
              properties: {unit: {enum: [kg, lb], type: string}, tare: {type: number, default: 0.5}}
              type: object
  - name: tool-keys-reordered
    rule: tool-schemas
    oracle: either
    why: Recipe puts the name first and the bundled encoder keeps the client's order. Both are sound.
    mode: non-think
    request:
      messages: [*ask]
      tools: [{type: function, function: {parameters: {type: object}, name: lock_up, description: Lock the door.}}]
  - name: tool-with-only-a-name
    rule: tool-schemas
    oracle: either
    why: Recipe fills the gaps and the bundled encoder leaves them out. Neither writes null.
    mode: non-think
    request: {tools: [{type: function, function: {name: lock_up}}], messages: [*ask]}
  - name: strict-tool
    rule: tool-schemas
    oracle: either
    why: Recipe hides the flag and the bundled encoder shows it. Both are sound.
    mode: non-think
    request:
      messages: [*ask]
      tools:
        - type: function
          function:
            name: count_stock
            description: Count one item in the storeroom.
            parameters: {type: object, properties: {item: {type: string}}, additionalProperties: false, required: [item]}
            strict: true

  - name: choice-none
    rule: tool-choice
    oracle: recipe
    why: The bundled encoder has no such option.
    mode: non-think
    request: {tools: [*stock], tool_choice: none, messages: [*ask]}
  - name: choice-none-drops-reasoning
    rule: tool-choice
    oracle: recipe
    why: The bundled encoder has no such option. With no tool on offer, old reasoning goes.
    mode: think
    request: {tools: [*stock], tool_choice: none, messages: *history}
  - name: choice-named
    rule: tool-choice
    oracle: recipe
    why: The bundled encoder has no such option. Only the named tool is shown.
    mode: think
    request: {tools: [*stock, *order], tool_choice: {type: function, function: {name: place_order}}, messages: [*ask]}
  - name: choice-required
    rule: forced-call
    oracle: recipe
    why: The bundled encoder has no such option.
    mode: non-think
    request: {tools: [*stock], tool_choice: required, messages: [*ask]}

  - name: loop
    rule: tool-loop
    oracle: bundled
    why: The references agree.
    mode: non-think
    request: {tools: [*stock], messages: [*ask, *calls, *result]}
  - name: loop-thinking
    rule: tool-loop
    oracle: bundled
    why: A call with null content still follows a blank line; the references agree.
    mode: think
    request: {tools: [*stock], messages: [*ask, {<<: *calls, content: null}, *result]}
  - name: user-after-result
    rule: tool-loop
    oracle: bundled
    why: They share one turn; the references agree.
    mode: think
    request: {tools: [*stock], messages: [*ask, *calls, *result, *again]}

  # The rest declare no tools, so that a fault in the schemas cannot hide theirs.
  - name: parallel-calls
    rule: call-order
    oracle: bundled
    why: Results that arrive out of order are lined up; the references agree.
    mode: non-think
    request:
      messages:
        - *ask
        - {role: assistant, content: "", tool_calls: [*flour, *yeast]}
        - {role: tool, tool_call_id: call_b, content: 1 jar}
        - *result
  - name: parallel-calls-random-ids
    rule: call-order
    oracle: bundled
    why: Recipe alone would sort the calls by id, and SGLang's ids are random.
    mode: non-think
    request:
      messages:
        - *ask
        - {role: assistant, content: "", tool_calls: [{<<: *flour, id: call_f3c9}, {<<: *yeast, id: call_07be}]}
        - {role: tool, tool_call_id: call_f3c9, content: 2 sacks}
        - {role: tool, tool_call_id: call_07be, content: 1 jar}
  - name: arguments-of-every-type
    rule: call-arguments
    oracle: bundled
    why: Strings are raw and the rest is spaced JSON; the references agree.
    mode: non-think
    request:
      messages:
        - *ask
        - role: assistant
          tool_calls:
            - <<: *flour
              function:
                name: place_order
                arguments: '{"note":"say \"rye\"\n<b>","crates":2,"kg":1.5,"rush":true,"by":null,"mix":[1,{"a":"é"}]}'
        - *result
  - name: arguments-empty
    rule: call-arguments
    oracle: either
    why: The references differ by one blank line. Both are sound.
    mode: non-think
    request:
      messages: [*ask, {role: assistant, tool_calls: [{<<: *flour, function: {name: lock_up, arguments: "{}"}}]}, *result]
  - name: arguments-cut-short
    rule: call-arguments
    oracle: bundled
    why: Text that does not parse becomes one parameter; the references agree.
    mode: non-think
    request:
      messages:
        - *ask
        - {role: assistant, tool_calls: [{<<: *flour, function: {name: count_stock, arguments: '{"item":"fl'}}]}
        - *result
  - name: arguments-as-object
    rule: call-arguments
    oracle: bundled
    why: Both references want a string, so they are given the same object as one.
    mode: non-think
    request:
      messages:
        - *ask
        - {role: assistant, tool_calls: [{<<: *flour, function: {name: count_stock, arguments: {item: flour}}}]}
        - *result
  - name: arguments-as-array
    rule: call-arguments
    oracle: recipe
    why: The bundled encoder crashes.
    mode: non-think
    request:
      messages:
        - *ask
        - {role: assistant, tool_calls: [{<<: *flour, function: {name: count_stock, arguments: '["flour"]'}}]}
        - *result
