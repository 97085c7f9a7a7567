# Joins tables of nccl-tests by size, with a column for each file. An empty file gives a column of dashes.
# A row is: size count type redop root, then time algbw busbw #wrong, out of place and again in place.
NF >= 13 && $1 ~ /^[0-9]+$/ {
  if (!($1 in seen)) sizes[++rows] = $1
  seen[$1] = 1
  cell[FILENAME, $1] = sprintf("%9s %6s", $6, $8)
}

END {
  printf "%10s", "bytes"
  for (run = 1; run < ARGC; run++) printf " |%16s", ARGV[run]
  print ""
  for (row = 1; row <= rows; row++) {
    printf "%10s", sizes[row]
    for (run = 1; run < ARGC; run++) {
      key = ARGV[run] SUBSEP sizes[row]
      printf " |%16s", (key in cell) ? cell[key] : "-"
    }
    print ""
  }
}
