#!/bin/sh
# Prints a number of seconds as H:MM:SS.
printf '%d:%d:%d\n' $(($1 / 3600)) $(($1 / 60)) $(($1 % 60))
