name: scripted-checking
summary: a script, not a model; runs check.sh, and tries up to five edits
command: sh "$BOXFLEET_KIT/agent.sh" 5
kit: ./kit
