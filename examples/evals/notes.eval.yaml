# From the repository's root:  npx tidemark eval examples/evals/notes.eval.yaml --cold
server: ../quickstart/tidemark.config.ts
agent: demo

cases:
  - name: starts the notes
    sessionId: notes
    input: Buy milk
    expect:
      toolCalls: [Bash]
      files:
        NOTES.md: Buy milk

  - name: keeps the file and the conversation
    sessionId: notes
    input: Call the plumber
    expect:
      contains: message 2 of this conversation
      command: test "$(wc -l < NOTES.md)" = 2
      patch:
        files: [NOTES.md]

  - name: a new thread starts empty
    agent: shell
    input: ls -A | wc -l
    expect:
      equals: "0"
