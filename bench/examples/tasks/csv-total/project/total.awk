# Sums the amounts of each category in lines of category,amount, under a heading.
BEGIN { FS = "," }
NR > 1 { sum[$1] += $2 }
END { for (category in sum) print category, sum[category] | "sort" }
