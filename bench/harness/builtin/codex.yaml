name: codex
summary: OpenAI's Codex CLI
version: 0.169.0
api: openai-responses
install:
  pypi: openai-codex-cli-bin

probe: '"$BOXFLEET_KIT/codex_cli_bin/bin/codex" --version'
interactive: |
  exec "$BOXFLEET_KIT/codex_cli_bin/bin/codex" --no-daemon \
    --dangerously-bypass-approvals-and-sandbox "$@"

command: |
  # Under /tmp, Codex would not make its apply_patch command.
  CODEX_HOME=$(mktemp -d -p /var/tmp 2>/dev/null || mktemp -d -p /dev/shm) || exit
  export CODEX_HOME
  mkdir -p /logs/agent/sessions 2>/dev/null && ln -s /logs/agent/sessions "$CODEX_HOME/sessions"
  cat > "$CODEX_HOME/config.toml" <<END
  model = "$BOXFLEET_MODEL"
  model_provider = "boxfleet"
  web_search = "disabled"
  check_for_update_on_startup = false
  analytics.enabled = false
  feedback.enabled = false

  [model_providers.boxfleet]
  name = "boxfleet"
  base_url = "$BOXFLEET_BASE_URL"
  env_key = "BOXFLEET_API_KEY"
  wire_api = "responses"
  END
  exec "$BOXFLEET_KIT/codex_cli_bin/bin/codex" exec --json --skip-git-repo-check \
    --dangerously-bypass-approvals-and-sandbox \
    ${BOXFLEET_EFFORT:+-c "model_reasoning_effort=$BOXFLEET_EFFORT"} \
    "$@" - < "$BOXFLEET_INSTRUCTION"
