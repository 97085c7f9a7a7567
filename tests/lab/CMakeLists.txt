# Real verbs and real packets, in QEMU guests. See README.md.

# A sanitizer is of no use in an emulated guest; the fabric covers those builds.
if(SPARK_SANITIZE)
  return()
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  spark_command_test(lab_tests.ci LABEL lab PROPERTIES SKIP_RETURN_CODE 77
    COMMAND sh -c "echo 'The lab needs an x86-64 host.'; test \"$CI\" = true || exit 77; exit 1")
  return()
endif()

add_executable(lab_agent EXCLUDE_FROM_ALL guest/agent.cc)
target_link_libraries(lab_agent PRIVATE spark_include)
target_compile_options(lab_agent PRIVATE -O0)

add_executable(lab_traffic EXCLUDE_FROM_ALL traffic/main.cc traffic/stream.cc)
target_link_libraries(lab_traffic PRIVATE net_driver)
target_compile_options(lab_traffic PRIVATE -O1)

file(GLOB rig_sources CONFIGURE_DEPENDS rig/*.cc)
add_library(lab_rig STATIC EXCLUDE_FROM_ALL ${rig_sources})
target_link_libraries(lab_rig PUBLIC layouts test_support)
target_compile_options(lab_rig PRIVATE -O0)
target_compile_definitions(lab_rig PRIVATE LAB_AGENT="$<TARGET_FILE:lab_agent>"
  LAB_OWNED_HOST="${CMAKE_CURRENT_SOURCE_DIR}/guest/owned-host")
add_dependencies(lab_rig lab_agent)

# Booting is the cost, so the cases of a tier share their guests.
file(GLOB case_sources CONFIGURE_DEPENDS cases/*.cc)
spark_test(lab_tests LABEL lab SOURCES ${case_sources} LIBRARIES lab_rig spark_settings
  ONE_PROCESS TIMEOUT 3600 PROPERTIES RUN_SERIAL ON SKIP_RETURN_CODE 77
  FULL
    # The fabric runs every layout. These differ little from one that CI runs, or need more guests.
    Layout.*/SubnetPerHalf* Layout.*/OneSubnetWithStrictArp Layout.*/SwappedSubnets Layout.*/Slash3?
    Layout.*/Ipv4LinkLocal Layout.*/Ipv6Only Layout.*/StrayAddresses Layout.*/SecondHalfBare* Layout.*/StablePrivacy
    Layout.*/TwoCables Layout.*/Triangle Layout.*/RingOf4 Layout.*/LineOf4 Layout.*/SwitchOf? Layout.*/PartnerAndSwitch
    Layout.*/EthernetMtu* Layout.*/Mlx5Names* Layout.*/TwoProcessesOnOneHost Layout.*/SameDockerAddress
    Layout.*/HcaList* Layout.*/EmptyGidIndex Layout.*/WrongGidIndex

    # CI runs every fault under load, and the fabric runs each variant.
    LinkFault.*_Idle LinkFault.*_Loaded_SocketsOnIt
    LinkFault.*/*Half*_Idle_* LinkFault.*/QpError_Idle_* LinkFault.*/Addresses*_Idle_* LinkFault.*/OneOfTwo*_Idle_*
    LinkFault.*/ControlLink*_Idle_* LinkFault.*/Management*_Idle_*
    Health.AHalfRejoinsEveryTime Health.AStoppedPeerIsNotDead Merge.CarriesSeveral*
    Surroundings.*PercentLoss* Surroundings.AHostOnTcp*

    # The command's own tests have these causes as recorded measurements.
    Doctor.NamesAnMtuMismatch* Doctor.NamesArpFlux* Doctor.NamesASlowHalf Doctor.NamesAFirewall* Doctor.GivesTheOrder*
    Doctor.LeavesNothingRunning* Doctor.BenchSweeps*

    # CI runs the containers that docker-args starts.
    Containers.*Dockerfile

    # The nccl rig runs these over the fabric.
    RealNccl.DoesTheSameThroughItsV8Shim RealNccl.RunsTheForumRecipe* RealNccl.*RingOf4*

    # The nccl rig runs it with a stand-in for ssh.
    Tune.*

    # Each boots guests of its own. The command's own tests carry out the same orders on a folder.
    OwnersSetup.*

    # They need four guests.
    Relay.* ClusterTop.*)
target_compile_definitions(lab_tests PRIVATE
  SPARK_NET_COMMAND="$<TARGET_FILE:spark-net>"
  LAB_CHECKOUT="${PROJECT_SOURCE_DIR}"
  LAB_BUILD="${CMAKE_BINARY_DIR}"
  LAB_PLUGIN="$<TARGET_FILE:nccl-net-spark>"
  LAB_TRAFFIC="$<TARGET_FILE:lab_traffic>"
  LAB_CONFORMANCE="$<TARGET_FILE:verbs_conformance>"
  LAB_NCCL_RANK="$<TARGET_FILE:nccl_rank>"
  LAB_NCCL_PREPARE="${PROJECT_SOURCE_DIR}/tests/nccl/prepare")
add_dependencies(lab_tests spark-net nccl-net-spark lab_traffic verbs_conformance nccl_rank nccl_standin_preload)
