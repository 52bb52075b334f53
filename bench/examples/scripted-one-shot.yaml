name: scripted-one-shot
summary: a script, not a model; hands in its first edit
command: sh "$BOXFLEET_KIT/agent.sh" 1
kit: ./kit
