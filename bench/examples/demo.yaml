# What `boxfleet demo` runs. It first makes the image boxfleet-demo, from BusyBox and each task's
# project/ folder; after that, `boxfleet run demo.yaml` runs the same.
tasks: tasks
harnesses: [scripted-checking.yaml, scripted-one-shot.yaml]
repeats: 2
