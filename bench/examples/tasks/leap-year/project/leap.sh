#!/bin/sh
# Prints yes if the year is a leap year, and otherwise no.
year=$1
if [ $((year % 4 == 0)) = 1 ]; then echo yes; else echo no; fi
