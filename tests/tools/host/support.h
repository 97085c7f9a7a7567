// What the tests of one host's commands share. No address in a fixture is ever dialled.
#pragma once

#include <gtest/gtest.h>

#include "tools/host/snapshot_file.h"

namespace spark::hosttest {

using Texts = std::vector<std::string>;

std::string sourcePath(const std::string& relative);
std::string buildPath(const std::string& relative);
std::string fixturePath(const std::string& name);
// The frozen example of the format, which is a healthy Spark.
std::string examplePath();
Examination healthySpark();

Texts causesOf(const Examination& host);
// Those of all its findings.
Texts commandsOf(const Examination& host);
Texts commandsIn(const std::vector<Diagnosed::Step>& steps);
std::string printed(const Diagnosis& diagnosis, bool colour = false);
testing::AssertionResult mentions(const std::string& text, const Texts& phrases);

struct Ran {
  int status = 0;
  std::string output;  // and errors
};

// A folder that goes when the test ends.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // Returns its whole path.
  std::string write(const std::string& relative, const std::string& text) const;
  std::string read(const std::string& relative) const;
  // By bash, in this folder and with it as HOME. The environment has nothing of NCCL's, and spark-net is on the path.
  Ran run(const std::string& script) const;

  std::string path;
};

}  // namespace spark::hosttest
