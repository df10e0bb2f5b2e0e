#include "sim/program/ProgramFile.h"

#include "sim/isa/Encoding.h"
#include "sim/program/ProgramFile_generated.h"
#include "sim/support/Errors.h"
#include "sim/target/TargetFile.h"

namespace tpusim {

static constexpr int64_t constantsAlignment = 4096;
static constexpr int64_t constantAlignment = 64;

void checkProgramFormat(int64_t format) {
  if (format != programFormat)
    throw badInput("the program has format {}, but this tpusim reads format "
                   "{}; a later format needs a newer tpusim",
                   format, programFormat);
}

static flatbuffers::Offset<file::Kernel>
writeKernel(flatbuffers::FlatBufferBuilder &builder,
            const KernelLabel &kernel) {
  auto name = builder.CreateString(kernel.name);
  auto source = builder.CreateSharedString(kernel.source);
  auto module = builder.CreateSharedString(kernel.module);
  auto reason = builder.CreateSharedString(kernel.reason);
  auto blocks = builder.CreateSharedString(kernel.blocks);
  auto librarySource = builder.CreateSharedString(kernel.librarySource);
  auto product = builder.CreateVector(kernel.product);
  auto unfused = builder.CreateSharedString(kernel.unfused);
  std::vector<int64_t> numbers;
  for (auto [tensor, isTemporary, way, bytes] : kernel.uses)
    numbers.insert(numbers.end(),
                   {static_cast<int64_t>(isTemporary ? ~tensor : tensor),
                    static_cast<int64_t>(way), bytes});
  auto uses = builder.CreateVector(numbers);
  return file::CreateKernel(
      builder, name, source, module, static_cast<uint8_t>(kernel.tier), reason,
      blocks, kernel.scratchBytes, librarySource,
      static_cast<uint8_t>(kernel.kind), static_cast<uint8_t>(kernel.phase),
      kernel.isCustom, kernel.rearranges, product, unfused, uses);
}

std::vector<std::byte> headerOf(const Executable &executable,
                                const Interface &interface) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<file::Buffer>> buffers;
  int64_t offset = 0;
  for (const Buffer &buffer : executable.buffers) {
    auto name = builder.CreateString(buffer.name);
    auto shape = builder.CreateVector(buffer.type.shape);
    auto wholeShape = builder.CreateVector(buffer.sharding.wholeShape);
    auto splits = builder.CreateVector(buffer.sharding.flatSplits());
    auto order = builder.CreateVector(buffer.order);
    buffers.push_back(
        file::CreateBuffer(builder, name, static_cast<uint8_t>(buffer.role),
                           static_cast<uint8_t>(buffer.type.element), shape,
                           buffer.data ? offset : -1, buffer.onlyAtLoad,
                           static_cast<int64_t>(buffer.overwrites.value_or(-1)),
                           wholeShape, splits, order));
    if (buffer.data)
      offset += roundUp(std::ssize(buffer.data->bytes), constantAlignment);
  }
  std::vector<flatbuffers::Offset<file::Kernel>> kernels;
  kernels.reserve(executable.kernels.size());
  for (const KernelLabel &kernel : executable.kernels)
    kernels.push_back(writeKernel(builder, kernel));
  std::vector<flatbuffers::Offset<file::Temporary>> temporaries;
  temporaries.reserve(executable.temporaries.size());
  for (const auto &[type, isInHbm, bytesAtPeak] : executable.temporaries)
    temporaries.push_back(
        file::CreateTemporaryDirect(builder, static_cast<uint8_t>(type.element),
                                    &type.shape, isInHbm, bytesAtPeak));
  std::vector<flatbuffers::Offset<file::Note>> notes;
  notes.reserve(executable.notes.size());
  for (const auto &[instruction, text] : executable.notes)
    notes.push_back(file::CreateNote(builder, instruction,
                                     builder.CreateSharedString(text)));
  std::vector<flatbuffers::Offset<file::WeightAlias>> aliases;
  for (const auto &[alias, buffer] : interface.weightAliases) {
    auto name = builder.CreateString(alias);
    aliases.push_back(
        file::CreateWeightAlias(builder, name, builder.CreateString(buffer)));
  }
  std::vector<uint8_t> code = encode(executable.code);
  file::FinishSizePrefixedProgramBuffer(
      builder,
      file::CreateProgramDirect(
          builder, programFormat, printTarget(executable.target).c_str(),
          &buffers, &kernels, &code, executable.cores,
          static_cast<int64_t>(executable.loadEntry.value_or(-1)), &notes,
          executable.topology.str().c_str(), &aliases,
          interface.signature.c_str(), static_cast<uint8_t>(executable.policy),
          executable.departures.c_str(), &temporaries));

  auto bytes =
      std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

void saveExecutable(const Executable &executable,
                    const std::filesystem::path &path,
                    const Interface &interface) {
  AtomicFile out(path);
  out.write(headerOf(executable, interface));
  int64_t alignment = constantsAlignment;
  for (const Buffer &buffer : executable.buffers) {
    if (!buffer.data)
      continue;
    out.align(std::exchange(alignment, constantAlignment));
    out.write(buffer.data->bytes);
  }
  out.commit();
}

/// The verifier does not check the alignment of a vector's elements.
static std::vector<int64_t>
readNumbers(const flatbuffers::Vector<int64_t> *stored) {
  std::vector<int64_t> numbers(stored ? stored->size() : 0);
  if (stored)
    std::copy_n(stored->Data(), numbers.size() * sizeof(int64_t),
                reinterpret_cast<uint8_t *>(numbers.data()));
  return numbers;
}

static Buffer readBuffer(const file::Buffer &stored, const SharedBytes &file,
                         int64_t constantsStart) {
  Buffer buffer;
  buffer.name = stored.name()->str();
  if (stored.role() >= std::size(roleNames) ||
      stored.element_type() >= elementTypeCount)
    throw badInput("buffer '{}' has an unknown role or type", buffer.name);
  buffer.role = static_cast<Buffer::Role>(stored.role());
  buffer.onlyAtLoad = stored.only_at_load();
  if (stored.overwrites() >= 0)
    buffer.overwrites = stored.overwrites();
  buffer.type.element = static_cast<ElementType>(stored.element_type());
  buffer.type.shape = readNumbers(stored.shape());
  buffer.sharding.wholeShape = readNumbers(stored.whole_shape());
  buffer.sharding.setFlatSplits(readNumbers(stored.splits()));
  buffer.order = readNumbers(stored.order());
  if (stored.data_offset() >= 0) {
    int64_t bytes = buffer.wholeType().byteSize();
    if (stored.data_offset() > std::ssize(file.bytes) - constantsStart - bytes)
      throw badInput("the file is cut short in the values of '{}'",
                     buffer.name);
    buffer.data = file.slice(constantsStart + stored.data_offset(), bytes);
  }
  return buffer;
}

static KernelLabel readKernel(const file::Kernel &stored) {
  if (stored.tier() >= std::size(tierNames) ||
      stored.kind() >= std::size(workKindNames) ||
      stored.phase() >= std::size(phaseNames))
    throw badInput("kernel '{}' has an unknown tier, kind or phase",
                   stored.name()->str());
  KernelLabel kernel = {stored.name()->str(),
                        stored.source()->str(),
                        stored.module_path()->str(),
                        static_cast<Tier>(stored.tier()),
                        stored.reason()->str(),
                        stored.blocks()->str(),
                        stored.scratch_bytes(),
                        flatbuffers::GetString(stored.library_source()),
                        static_cast<WorkKind>(stored.kind()),
                        static_cast<Phase>(stored.phase()),
                        stored.is_custom(),
                        stored.rearranges(),
                        readNumbers(stored.product()),
                        flatbuffers::GetString(stored.unfused())};
  std::vector<int64_t> uses = readNumbers(stored.uses());
  for (size_t i = 0; i < uses.size(); i += 3) {
    if (i + 3 > uses.size() ||
        static_cast<size_t>(uses[i + 1]) >= std::size(wayNames))
      throw badInput("kernel '{}' uses a tensor in an unknown way",
                     kernel.name);
    kernel.uses.push_back(
        {static_cast<size_t>(std::max(uses[i], ~uses[i])), uses[i] < 0,
         static_cast<TensorUse::Way>(uses[i + 1]), uses[i + 2]});
  }
  return kernel;
}

static Temporary readTemporary(const file::Temporary &stored) {
  if (stored.element_type() >= elementTypeCount)
    throw badInput("a temporary has an unknown type");
  return {{static_cast<ElementType>(stored.element_type()),
           readNumbers(stored.shape())},
          stored.is_in_hbm(),
          stored.bytes_at_peak()};
}

static Interface readInterface(const file::Program &program) {
  Interface interface;
  if (program.weight_aliases())
    for (const file::WeightAlias *alias : *program.weight_aliases())
      interface.weightAliases[alias->name()->str()] = alias->buffer()->str();
  if (program.signature())
    interface.signature = program.signature()->str();
  return interface;
}

int64_t headerBytesOf(std::span<const std::byte> start) {
  const auto *bytes = reinterpret_cast<const uint8_t *>(start.data());
  constexpr int64_t sizeBytes = sizeof(flatbuffers::uoffset_t);
  if (start.size() < headerPrefixBytes ||
      !file::ProgramBufferHasIdentifier(bytes + sizeBytes))
    throw badInput("not a .tpux program; compile it with tpuc first");
  return flatbuffers::GetPrefixedSize(bytes) + sizeBytes;
}

Executable parseExecutable(const SharedBytes &file, Interface *interface) {
  const auto *start = reinterpret_cast<const uint8_t *>(file.bytes.data());
  size_t headerBytes = headerBytesOf(file.bytes);
  if (headerBytes > file.bytes.size() ||
      headerBytes >= FLATBUFFERS_MAX_BUFFER_SIZE)
    throw badInput("the file is cut short in its header");
  flatbuffers::Verifier verifier(start, headerBytes);
  if (!file::VerifySizePrefixedProgramBuffer(verifier))
    throw badInput("the header is corrupt");

  const file::Program &program = *file::GetSizePrefixedProgram(start);
  checkProgramFormat(program.format());
  Executable executable;
  executable.target = parseTarget(program.target()->str(), "its target");
  int64_t constantsStart =
      roundUp(static_cast<int64_t>(headerBytes), constantsAlignment);
  for (const file::Buffer *buffer : *program.buffers())
    executable.buffers.push_back(readBuffer(*buffer, file, constantsStart));
  for (const file::Kernel *kernel : *program.kernels())
    executable.kernels.push_back(readKernel(*kernel));
  executable.code = decode({program.code()->data(), program.code()->size()});
  executable.cores = program.cores();
  if (program.load_entry() >= 0)
    executable.loadEntry = program.load_entry();
  if (program.topology())
    executable.topology =
        Topology::parse(program.topology()->str(), executable.target);
  if (program.notes())
    for (const file::Note *note : *program.notes())
      executable.notes[note->instruction()] = note->text()->str();
  if (program.policy() >= std::size(policyNames))
    throw badInput("the program has an unknown schedule");
  executable.policy = static_cast<Policy>(program.policy());
  executable.departures = flatbuffers::GetString(program.departures());
  if (program.temporaries())
    for (const file::Temporary *temporary : *program.temporaries())
      executable.temporaries.push_back(readTemporary(*temporary));
  verify(executable);
  if (interface)
    *interface = readInterface(program);
  return executable;
}

Executable loadExecutable(const std::filesystem::path &path,
                          Interface *interface) {
  SharedBytes file = readFile(path, [](std::string_view start, size_t) {
    headerBytesOf(std::as_bytes(std::span(start)));
  });
  return at(path.string(), [&] { return parseExecutable(file, interface); });
}

} // namespace tpusim
