/* The program's version. The database, the worker's state and the protocol have their own. */
#pragma once

#define BF_VERSION "0.3.0"
