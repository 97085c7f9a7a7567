// NCCL 2.28 and 2.29 forget the plugin's name when their last communicator goes. The next one opens libnccl-net.so
// and, finding none, silently uses another transport.
#pragma once

namespace spark {

// Makes that name lead to this library for the rest of the process, by loading from memory an empty library that has
// the name and depends on us. Having the name ourselves would let ldconfig hand us to jobs that never asked.
// Throws Failure if it cannot, as when another libnccl-net.so is already loaded; that one is left alone.
void answerToDefaultName();

}  // namespace spark
