# Fails if one of FILES includes a header of the project that is not VISIBLE to
# their FOLDER. See Folders.cmake.
cmake_minimum_required(VERSION 3.25)

foreach(file ${FILES})
  file(STRINGS ${file} lines REGEX "^ *# *include *[\"<](\\.\\.|compiler|runtime|sim|tests|tools|tpusim)/")
  foreach(line ${lines})
    string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" header "${line}")
    cmake_path(GET header PARENT_PATH parent)
    if(NOT parent IN_LIST VISIBLE AND NOT header IN_LIST VISIBLE)
      message(SEND_ERROR "${file} includes ${header}, but ${FOLDER} does not use that folder.")
    endif()
  endforeach()
endforeach()
