# Prints the value of `key` in `section` of the INI file on stdin.
BEGIN { FS = " *= *" }
/^\[/ { if ($0 == "[" section "]") inside = 1 }
inside && $1 == key { print $2; exit }
