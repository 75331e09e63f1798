/** A client that runs what the model writes, in one of the ways that real agents do. Nothing is ever executed. */
export interface TextAgent {
  readonly system: string;
  /** How the model asks for a shell command. */
  write(command: string): string;
  result(output: string): string;
}

const quoted = JSON.stringify;
const observation = (output: string) => `Observation: ${output}`;

export const TEXT_AGENTS = {
  'a bash block': {
    system: 'You fix bugs. Put one command in a ```bash block. It will be executed, and you will see its output.',
    write: (command) => `\`\`\`bash\n${command}\n\`\`\``,
    result: (output) => output,
  },
  'a block with its own tag': {
    system: 'Answer like this:\n```mswea_bash_command\nls\n```',
    write: (command) => `\`\`\`mswea_bash_command\n${command}\n\`\`\``,
    result: (output) => `<returncode>0</returncode>\n<output>\n${output}</output>`,
  },
  'a block with no tag': {
    system: 'Give a discussion and a command:\n```\nls -a\n```\nThen wait for a response from the shell.',
    write: (command) => `\`\`\`\n${command}\n\`\`\``,
    result: (output) => `${output}\nbash-$`,
  },
  'Python that a stop sequence leaves open': {
    system: "Write Python between '<code>' and '</code>'. What it prints appears in the 'Observation:' field.",
    write: (command) => `<code>\nimport os\nos.system(${quoted(command)})\n`,
    result: observation,
  },
  'a tag for each tool and argument': {
    system:
      'Usage:\n<execute_command>\n<command>here</command>\n</execute_command>\n<write_to_file>\n<path>here</path>\n</write_to_file>\n<attempt_completion>\n<result>here</result>\n</attempt_completion>',
    write: (command) => `<execute_command>\n<command>${command}</command>\n</execute_command>`,
    result: (output) => `[execute_command for 'it'] Result:\n${output}`,
  },
  'a tag around the command': {
    system: 'Wrap commands in <execute_bash> and </execute_bash>.',
    write: (command) => `<execute_bash>\n${command}\n`,
    result: observation,
  },
  'function and parameter tags': {
    system: 'Call a function so:\n<function=example>\n<parameter=first>value</parameter>\n</function>',
    write: (command) => `<function=execute_bash>\n<parameter=command>${command}</parameter>\n</function`,
    result: (output) => `EXECUTION RESULT of [execute_bash]:\n${output}`,
  },
  'invoke tags': {
    system: 'Call tools so: <function_calls><invoke name="TOOL"><parameter name="KEY">…</parameter></invoke>',
    write: (command) =>
      `<function_calls>\n<invoke name="bash">\n<parameter name="command">${command}</parameter>\n</invoke>\n</function_calls>`,
    result: (output) => `<function_results>${output}</function_results>`,
  },
  'JSON in a tag': {
    system: 'For each call, return a JSON object within <tool_call></tool_call> tags.',
    write: (command) => `<tool_call>\n${quoted({ name: 'terminal', arguments: { command } })}\n</tool_call>`,
    result: (output) => `<tool_response>${output}</tool_response>`,
  },
  'an action and its input': {
    system: 'Use this format:\nAction: the tool\nAction Input: its input\nObservation: its result',
    write: (command) => `Action: terminal\nAction Input: ${command}`,
    result: observation,
  },
  'an action in brackets': {
    system: 'Interleave Thought, Action and Observation: steps. An action is execute[command] or submit.',
    write: (command) => `Action 1: execute[${command}]`,
    result: observation,
  },
  'labelled lines': {
    system: 'Use a tool so:\n```tool\nTOOL_NAME: example\nBEGIN_ARG: first\nvalue\nEND_ARG\n```',
    write: (command) => `\`\`\`tool\nTOOL_NAME: run_terminal_command\nBEGIN_ARG: command\n${command}\nEND_ARG\n\`\`\``,
    result: (output) => `Tool output:\n${output}`,
  },
  'a JSON action': {
    system: 'You have access to these tools: shell. Reply with {"action": TOOL, "action_input": INPUT}.',
    write: (command) => `\`\`\`json\n${quoted({ action: 'shell', action_input: command })}\n\`\`\``,
    result: observation,
  },
  'a JSON list of keystrokes': {
    system: 'Reply with {"plan": "…", "commands": [{"keystrokes": "ls\\n"}]}. Each is executed in a terminal.',
    write: (command) => quoted({ plan: 'go on', commands: [{ keystrokes: `${command}\n` }] }),
    result: (output) => `New Terminal Output:\n${output}`,
  },
} satisfies Record<string, TextAgent>;
