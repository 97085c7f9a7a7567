// What the tests of one host's commands share. No address in a fixture is ever dialled.
#pragma once

#include <gtest/gtest.h>

#include "tests/support/subprocess.h"
#include "tests/support/temporary_folder.h"
#include "tools/diagnosis.h"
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
Texts commandsOf(const Examination& host, const std::vector<change::Any>& changes);
std::string printed(const Diagnosis& diagnosis, bool colour = false);
testing::AssertionResult mentions(const std::string& text, const Texts& phrases);

using support::Ending;
using support::TemporaryFolder;

struct Home : TemporaryFolder {
  // By bash, in this folder and with it as HOME. The environment has nothing of NCCL's, and spark-net is on the path.
  // The output includes the errors.
  Ending run(const std::string& script) const;
};

}  // namespace spark::hosttest
