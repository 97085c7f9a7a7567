# cmake -DMANIFEST=install_manifest.txt -P Uninstall.cmake
# Removes what the last `cmake --install` put in place, under DESTDIR if that is set.
cmake_minimum_required(VERSION 3.22)

if(NOT EXISTS "${MANIFEST}")
  message(FATAL_ERROR "Nothing has been installed from this build folder: ${MANIFEST} is missing.")
endif()

file(STRINGS "${MANIFEST}" files ENCODING UTF-8)
foreach(file IN LISTS files)
  message(STATUS "Removing: $ENV{DESTDIR}${file}")
  file(REMOVE "$ENV{DESTDIR}${file}")
  if(EXISTS "$ENV{DESTDIR}${file}")
    message(FATAL_ERROR "Cannot remove $ENV{DESTDIR}${file}: uninstall as the user who installed.")
  endif()

  # Folders are shared with other software, except those of our manual.
  cmake_path(GET file PARENT_PATH folder)
  while(folder MATCHES "/doc/spark-net(/|$)")
    execute_process(COMMAND rmdir "$ENV{DESTDIR}${folder}" ERROR_QUIET)
    cmake_path(GET folder PARENT_PATH folder)
  endwhile()
endforeach()
