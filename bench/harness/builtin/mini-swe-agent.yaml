name: mini-swe-agent
summary: mini-SWE-agent, a small agent whose only tool is bash
version: 2.4.6
api: [openai-chat, anthropic, openai-responses]
install:
  pypi: mini-swe-agent
  python: true
  # For its own benchmark runner and for LiteLLM's server, neither of which runs here.
  remove: [datasets, "pyarrow*", "pandas*", "numpy*", litellm/proxy/_experimental/out]
env:
  MSWEA_COST_TRACKING: ignore_errors # the gateway does the counting
  LITELLM_LOCAL_MODEL_COST_MAP: "true"

probe: '"$BOXFLEET_KIT/bin/python" --version'
interactive: exec "$BOXFLEET_KIT/bin/python" -m minisweagent "$@"

command: |
  MSWEA_GLOBAL_CONFIG_DIR=$(mktemp -d) || exit
  export MSWEA_GLOBAL_CONFIG_DIR MSWEA_CONFIGURED=true
  logs=/logs/agent
  [ -w "$logs" ] || logs=$MSWEA_GLOBAL_CONFIG_DIR
  dialect=openai
  [ "$BOXFLEET_API" = anthropic ] && dialect=anthropic
  if [ -n "$BOXFLEET_EFFORT" ]; then
    # Without the second, LiteLLM drops the effort of a model that it does not know.
    set -- -c "model.model_kwargs.reasoning_effort=$BOXFLEET_EFFORT" \
      -c 'model.model_kwargs.allowed_openai_params=["reasoning_effort"]' "$@"
  fi
  # An instruction may be longer than a command line.
  exec "$BOXFLEET_KIT/bin/python" -c '
  import os, pathlib, sys
  from minisweagent.run.mini import app
  app([*sys.argv[1:], "--task=" + pathlib.Path(os.environ["BOXFLEET_INSTRUCTION"]).read_text()])
  ' --yolo --exit-immediately --cost-limit=0 --model="$dialect/$BOXFLEET_MODEL" \
    --output="$logs/trajectory.json" -c "$BOXFLEET_KIT/minisweagent/config/mini.yaml" \
    -c agent.step_limit=0 -c "model.model_kwargs.api_base=$BOXFLEET_BASE_URL" \
    -c "model.model_kwargs.api_key=$BOXFLEET_API_KEY" "$@" < /dev/null
