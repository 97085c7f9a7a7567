// lab_tests [--full | --measure] [GoogleTest's options]. See ../README.md.
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "spark/text.h"
#include "tests/lab/cases/lab_test.h"

namespace spark::lab {
namespace {

constexpr int kSkipped = 77;

std::vector<std::string> flags;
std::vector<std::string> figures;

bool given(const char* flag) { return std::find(flags.begin(), flags.end(), flag) != flags.end(); }

void record(const std::string& what, double value, const char* relation, double target, const char* unit, bool met) {
  if (!measuring()) return;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string name = format("%s.%s", test.test_suite_name(), test.name());
  figures.push_back(format("%-4s %7.2f %-6s (%s %5.2f)  %s: %s", met ? "ok" : "MISS", value, unit, relation, target,
                           name.c_str(), what.c_str()));
  EXPECT_TRUE(met) << figures.back();
}

void printFigures() {
  std::printf(
      "\nThe lab: Soft-RoCE in QEMU guests %s KVM, halves shaped to %g Mbit/s. These are not a Spark's figures.\n",
      usesKvm() ? "with" : "without", kHalfMbps);
  for (const std::string& figure : figures) std::puts(figure.c_str());
}

std::vector<std::string>& casesWithACrash() {
  static std::vector<std::string> names;
  return names;
}

Lab& sharedLab() {
  static Lab lab;
  return lab;
}

int run(int argc, char** argv) {
  flags.assign(argv + 1, argv + argc);
  testing::InitGoogleTest(&argc, argv);
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    if (word == "--full" || word == "--measure" || word == "--help") continue;
    std::fprintf(stderr, "lab_tests: unknown option %s; use --full, --measure or GoogleTest's\n",
                 printable(word).c_str());
    return 2;
  }
  if (const std::string reason = whyNoLab(); !reason.empty() && !testing::GTEST_FLAG(list_tests)) {
    std::printf("The lab cannot run: %s\n", reason.c_str());
    return mustRun() ? EXIT_FAILURE : kSkipped;
  }
  int status = RUN_ALL_TESTS();
  // Emulation now and then corrupts a guest's flags. A crash that the plugin causes comes again.
  if (status != 0 && casesWithACrash().size() == 1 && testing::UnitTest::GetInstance()->failed_test_count() == 1) {
    std::printf("A guest's kernel crashed in the one case that failed, which therefore runs again.\n");
    sharedLab().stop();  // later cases have pulled cables, which doctor would report
    testing::GTEST_FLAG(filter) = casesWithACrash().front();
    status = RUN_ALL_TESTS();
  }
  if (measuring()) printFigures();
  return status;
}

}  // namespace

bool measuring() { return given("--measure"); }
bool full() { return given("--full") || measuring(); }

bool mustRun() {
  const char* ci = std::getenv("CI");
  return measuring() || (ci != nullptr && std::string_view(ci) == "true");
}

void figureAtLeast(const std::string& what, double value, double target, const char* unit) {
  record(what, value, ">=", target, unit, value >= target);
}

void figureAtMost(const std::string& what, double value, double target, const char* unit) {
  record(what, value, "<=", target, unit, value <= target);
}

testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
}

double shareOf(Nic nic, const std::array<uint64_t, kNics>& bytes) {
  return static_cast<double>(bytes[nic]) / std::accumulate(bytes.begin(), bytes.end(), 0.0);
}

Lab& LabTest::lab() { return sharedLab(); }

// A failure may have left a guest in any state, which must not fail the next case too.
void LabTest::TearDown() {
  if (!HasFailure()) return;
  const std::string consoles = lab().consoles();
  std::fputs(consoles.c_str(), stdout);
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  if (consoles.find("Kernel panic") != std::string::npos)
    casesWithACrash().push_back(std::string(test.test_suite_name()) + "." + test.name());
  lab().stop();
}

}  // namespace spark::lab

int main(int argc, char** argv) { return spark::lab::run(argc, argv); }
