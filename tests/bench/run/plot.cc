#include "tests/bench/run/plot.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <stdexcept>

#include "spark/text.h"
#include "tests/bench/run/report.h"

namespace spark::bench {
namespace {

constexpr double kLeft = 70, kRight = 680, kTop = 70, kBottom = 330;
constexpr double kTick = 5;
constexpr double kLegendSpacing = 200;
// Dashes as well as colours, since the curves often lie on each other.
constexpr std::array kStrokes{R"(stroke="#0072b2" stroke-width="4")",
                              R"(stroke="#d55e00" stroke-width="2" stroke-dasharray="8 4")",
                              R"(stroke="#000" stroke-width="2" stroke-dasharray="2 3")"};

std::string label(double x, double y, const char* anchor, const std::string& text) {
  return format("<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\">%s</text>\n", x, y, anchor, text.c_str());
}

std::string polyline(const std::string& points, const char* stroke) {
  return format("<polyline points=\"%s\" fill=\"none\" %s/>\n", points.c_str(), stroke);
}

std::string point(double x, double y) { return format("%.0f,%.0f ", x, y); }

}  // namespace

void Plot::write(const std::string& path) const {
  double highest = 0;
  for (const Curve& curve : curves)
    highest = std::max(highest, *std::max_element(curve.values.begin(), curve.values.end()));
  const int ticks = static_cast<int>(std::ceil(highest / kTick));
  const auto x = [&](size_t index) { return kLeft + (kRight - kLeft) * index / (sizes.size() - 1.0); };
  const auto y = [&](double value) { return kBottom - (kBottom - kTop) * value / (ticks * kTick); };

  std::ofstream svg(path);
  svg << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 380" font-family="sans-serif" font-size="13">)"
      << "\n<rect width=\"720\" height=\"380\" fill=\"#fff\"/>\n"
      << label(kLeft, 22, "start", title) << label(kLeft - 8, kTop - 18, "end", unit)
      << label((kLeft + kRight) / 2, kBottom + 40, "middle", "message size");
  for (int tick = 0; tick <= ticks; tick++)
    svg << polyline(point(kLeft, y(tick * kTick)) + point(kRight, y(tick * kTick)), R"(stroke="#ddd")")
        << label(kLeft - 8, y(tick * kTick) + 4, "end", format("%g", tick * kTick));
  for (size_t index = 0; index < sizes.size(); index++)
    svg << label(x(index), kBottom + 20, "middle", sizeText(sizes[index]));
  for (size_t number = 0; number < curves.size(); number++) {
    std::string points;
    for (size_t index = 0; index < sizes.size(); index++) points += point(x(index), y(curves[number].values[index]));
    const double legend = kLeft + kLegendSpacing * number;
    svg << polyline(points, kStrokes.at(number))
        << polyline(point(legend, 44) + point(legend + 30, 44), kStrokes.at(number))
        << label(legend + 36, 48, "start", curves[number].name);
  }
  if (!(svg << "</svg>\n" << std::flush)) throw std::runtime_error("cannot write " + path);
}

}  // namespace spark::bench
