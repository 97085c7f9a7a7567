# The engine in the fabric's virtual world. The harness fills and checks every byte, so it is always optimised.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cc)
add_library(engine_harness STATIC ${harness_sources})
target_link_libraries(engine_harness PUBLIC spark_collective spark_settings fabric_world layouts)
target_compile_options(engine_harness PRIVATE -O1)

file(GLOB engine_tests CONFIGURE_DEPENDS *_test.cc)
spark_test(engine_test LABEL fabric SOURCES ${engine_tests} LIBRARIES engine_harness
  CI Loss.Of*Percent* Relay.LosesNothing*
  FULL Relay.*OfTheLargestSize
  SLOW_EMULATED
    # Sweeps, and large clusters.
    FailingCalls.Of* RandomLayouts.* Peers.OneStoppedAtAnyMoment* Table/Layouts.*/RingOf8 Table/Layouts.*/SwitchOf16
    Table/LinkFault.*WhileIdle Loss.* Of/RunningOut.* Surroundings.* OutOfLockedMemory.* TrafficClass.ThatIsDropped*
    OutOfDescriptors.ACallerThatIsNeverAnswered* Table/Layouts.*/RingOf5 Table/Layouts.*/SwitchWithSpurs
    Relay.Joins* Relay.LosesNothing* Relay.AMiddleRefuses* Relay.Sleeps* Relay.IsBuiltOnly* Relay.ASlowReceiver*
    Relay.ARingOrATriangle* Relay.CarriesEverySize* Relay.TakesOverInSilence* Relay.DoesNotHide* OneStep.Outlives*
    OneStep.Is* OneStep.OnARing* OneStep.Takes* OneStep.ARankThat* OneStep.While* OneStep.NamesARank*
    # Long in virtual time.
    ControlLink.* Findings.* LateEvents.* Recovery.ADegradedStateIsRepeated* Recovery.AHalfThatWasSilentFromTheStart*
    Recovery.APathRejoinsAnyNumberOfTimes* Recovery.APortThatComesUpLater* Recovery.APulledCable*
    Recovery.DoesNotMoveToASparePath* Recovery.*FloodTheLog* Recovery.WaitsForCompletionsThatShowLongAfter*)

# A program of its own, since it replaces operator new. It reads its own symbols, which an emulator would get wrong.
if(NOT CMAKE_CROSSCOMPILING)
  file(GLOB memory_sources CONFIGURE_DEPENDS memory/*.cc)
  spark_test(engine_memory_test LABEL fabric TIER ci TIMEOUT 1800 SOURCES ${memory_sources}
    LIBRARIES engine_harness test_support
    FULL *ForGood*/Growing */Relaying *ForGood*/RelayingTwice *Closing*/RelayingTwice)
endif()

add_executable(simulate simulate.cc)
target_link_libraries(simulate PRIVATE engine_harness)

# simulate_in(TIER COUNT): a test of the next COUNT seeds.
set(seeds_taken 0)
function(simulate_in tier count)
  spark_command_test(Simulation.SeededFaults/${seeds_taken}+${count} LABEL fabric TIER ${tier} TIMEOUT 1800
    COMMAND simulate +${seeds_taken} ${count})
  math(EXPR seeds_taken "${seeds_taken} + ${count}")
  set(seeds_taken ${seeds_taken} PARENT_SCOPE)
endfunction()

# Seeds that have found a race which no other test reaches: a hop between two halves that a stale scan leaves out, and
# a first call to a process that has been killed.
foreach(seed 1229047577 1229033571)
  spark_command_test(Simulation.KnownSeed/${seed} LABEL fabric TIER quick COMMAND simulate ${seed})
endforeach()

if(CMAKE_CROSSCOMPILING)
  simulate_in(quick 40)
  simulate_in(full 200)
elseif(SPARK_SANITIZE)
  simulate_in(quick 100)
  simulate_in(full 500)
else()
  simulate_in(quick 100)
  # In two halves, for two cores.
  simulate_in(ci 450)
  simulate_in(ci 450)
  simulate_in(full 4500)
  simulate_in(full 4500)
endif()
