# Each source folder is one library, and may include only the folders that it
# declares. A folder must be declared after those that it uses, so there can be
# no cycle.

# add_folder(PATH [USES folder...] [HEADERS header...]
#            [PUBLIC library...] [PRIVATE library...] [EXCLUDE file...])
#
# Makes the library `sim_model_core` from the .cpp files in `sim/model/core`.
# It may include the folders in USES, and what those may include. HEADERS are
# the files in include/tpusim that it implements, which count as part of it.
function(add_folder path)
  cmake_parse_arguments(folder "" "" "USES;HEADERS;PUBLIC;PRIVATE;EXCLUDE" ${ARGN})
  string(REPLACE / _ name ${path})
  set(root ${PROJECT_SOURCE_DIR}/${path})
  file(GLOB files CONFIGURE_DEPENDS ${root}/*.cpp ${root}/*.h)
  list(TRANSFORM folder_EXCLUDE PREPEND ${root}/)
  set(sources ${files})
  list(REMOVE_ITEM sources ${folder_EXCLUDE})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${folder_PUBLIC} PRIVATE ${folder_PRIVATE})

  list(TRANSFORM folder_HEADERS PREPEND tpusim/)
  set(visible ${path} ${folder_HEADERS})
  foreach(used ${folder_USES})
    string(REPLACE / _ library ${used})
    get_target_property(inherited ${library} VISIBLE_INCLUDES)
    list(APPEND visible ${inherited})
    target_link_libraries(${name} PUBLIC ${library})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set_target_properties(${name} PROPERTIES VISIBLE_INCLUDES "${visible}")

  list(TRANSFORM folder_HEADERS PREPEND ${PROJECT_SOURCE_DIR}/include/)
  list(APPEND files ${folder_HEADERS})
  set(check ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  add_custom_command(
    OUTPUT ${name}.checked
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${path} "-DFILES=${files}" "-DVISIBLE=${visible}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.checked
    DEPENDS ${files} ${check}
    COMMENT "Checking the includes of ${path}"
    VERBATIM)
  target_sources(${name} PRIVATE ${name}.checked)
endfunction()
