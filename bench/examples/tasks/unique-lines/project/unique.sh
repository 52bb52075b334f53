#!/bin/sh
# Prints each line of stdin once, in the order in which the lines first appear.
uniq
