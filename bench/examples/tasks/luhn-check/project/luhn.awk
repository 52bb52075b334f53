# Says whether each number on stdin passes the Luhn check.
{
    sum = 0
    for (i = 0; i < length($0); i++) {
        digit = substr($0, length($0) - i, 1) * (i % 2 + 1)
        sum += digit
    }
    print (sum % 10 == 0 ? "valid" : "invalid")
}
