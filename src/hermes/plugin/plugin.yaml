manifest_version: 1
name: uhaa
kind: standalone
description: Forwards session and tool events to the running uhaa-proxy, and relays its answers.
provides_hooks:
  - pre_llm_call
  - post_llm_call
  - post_api_request
  - pre_tool_call
  - post_tool_call
  - transform_tool_result
  - subagent_start
  - subagent_stop
  - on_session_finalize
  - on_session_reset
