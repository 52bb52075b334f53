# Prints the value of each Roman numeral on stdin.
BEGIN { split("1 5 10 50 100 500 1000", worth) }
function at(i) { return i > length($0) ? 0 : worth[index("IVXLCDM", substr($0, i, 1))] + 0 }
{
    total = 0
    for (i = 1; i <= length($0); i++) total += at(i)
    print total
}
