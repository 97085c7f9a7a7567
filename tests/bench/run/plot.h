// Throughput against message size, as SVG.
#pragma once

#include <string>
#include <vector>

namespace spark::bench {

struct Plot {
  struct Curve {
    std::string name;
    std::vector<double> values;  // one for each size
  };

  std::string title;
  std::string unit;
  std::vector<size_t> sizes;  // each a fixed multiple of the last
  std::vector<Curve> curves;  // at most three

  void write(const std::string& path) const;
};

}  // namespace spark::bench
