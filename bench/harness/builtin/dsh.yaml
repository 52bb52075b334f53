name: dsh
summary: DeepSeek Harness
version: 0.2.1rc2
api: anthropic
install:
  pypi: deepseek-harness-runtime-bin
env:
  DSH_PERMISSION_MODE: danger-full-access
  DSH_TELEMETRY_DISABLED: "1"

probe: |
  set -- "$BOXFLEET_KIT"/deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-linux-*64
  command -v bash && "$1" --version && exit
  echo "dsh needs an image with bash, libstdc++ and glibc 2.28 or later (not musl), for $(uname -m)"
  exit 1

command: |
  DSH_HOME=$(mktemp -d) || exit
  export DSH_HOME DEEPSEEK_BASE_URL="$BOXFLEET_BASE_URL" DEEPSEEK_API_KEY="$BOXFLEET_API_KEY"
  mkdir -p /logs/agent/sessions 2>/dev/null && ln -s /logs/agent/sessions "$DSH_HOME/sessions"
  cat > "$DSH_HOME/cordis.patch.yml" <<END
  - {id: tool-web, disabled: true}
  - {id: session-title-llm, disabled: true}
  - {id: session-log-deepseek, disabled: true}
  - {id: plugin-package-inventory-deepseek, disabled: true}
  - {id: agent-default-model, config: {provider: deepseek-official, model: "$BOXFLEET_MODEL"}}
  END
  if [ -n "$BOXFLEET_EFFORT" ]; then
    echo "- {id: llm-deepseek, config: {reasoningEffort: '$BOXFLEET_EFFORT'}}" >> "$DSH_HOME/cordis.patch.yml"
  fi
  exec "$BOXFLEET_KIT"/deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-linux-*64 \
    --profile headless "$@" --json - < "$BOXFLEET_INSTRUCTION"
