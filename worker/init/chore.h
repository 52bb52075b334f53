/* What a worker that is not root cannot do to its own folders. It mounts one in a short-lived root
 * box, and runs the init there with arguments:
 *   own USER[:GROUP] FOLDER   give all of it to that user of the box's image
 *   empty FOLDER              remove all that it holds */
#pragma once

/* Returns the exit code: 0, 1 after a failure, or 2 for an unknown user or chore. */
int bf_chore(int argc, char **argv);
