#include "compiler/shard/HloShardings.h"

#include "compiler/import/hlo/HloText.h"
#include "compiler/ir/SignatureAttrs.h"
#include "compiler/ir/Stablehlo.h"
#include "compiler/shard/Annotations.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tpuc::shard {
namespace {

/// An argument, a result or a constraint that has a sharding in XLA's notation.
struct Site {
  StringRef text;
  Value value;
  Location location;
  StringAttr openDims;
  /// Replaces the sharding by Shardy's text, or removes it if given null.
  std::function<void(Attribute)> replace;
};

SmallVector<Site, 0> findSites(func::FuncOp entry, SignatureAttrs &marks) {
  SmallVector<Site, 0> sites;
  auto name = StringAttr::get(entry.getContext(), shardingAttribute);
  auto add = [&](Attribute given, Value value, Location location,
                 StringAttr openDims, std::function<void(Attribute)> replace) {
    if (auto text = dyn_cast_or_null<StringAttr>(given);
        text && text.strref().starts_with("{"))
      sites.push_back({text, value, location, openDims, std::move(replace)});
  };
  auto replacerIn = [name](NamedAttrList &list) {
    return [name, &list](Attribute text) {
      text ? list.set(name, text) : list.erase(name);
    };
  };
  for (unsigned i = 0; i < entry.getNumArguments(); ++i)
    add(entry.getArgAttr(i, name), entry.getArgument(i),
        entry.getArgument(i).getLoc(), {}, replacerIn(marks.arguments[i]));
  for (unsigned i = 0; i < entry.getNumResults(); ++i)
    add(entry.getResultAttr(i, name), entry.front().back().getOperand(i),
        entry.getLoc(), {}, replacerIn(marks.results[i]));
  entry.walk([&](sdy::ShardingConstraintOp op) {
    add(op.getSharding(), op, op.getLoc(), op.getOpenDimsAttr(),
        [=](Attribute text) mutable {
          if (text)
            return op.setShardingAttr(text);
          op.replaceAllUsesWith(op.getInput());
          op.erase();
        });
  });
  return sites;
}

class Translator {
public:
  explicit Translator(ModuleOp module)
      : builder(OpBuilder::atBlockBegin(module.getBody())) {}

  /// Returns null for a sharding that leaves every decision to the compiler.
  Attribute translate(const Site &site) {
    try {
      hlo::Text text = hlo::Text(site.text, "").inside();
      return text.take("unknown")
                 ? expectEnd(site, text, {})
                 : expectEnd(site, text, readTiles(site, text));
    } catch (const tpusim::Error &) {
      throw ShardingError{site.location, "invalid sharding " + site.text.str()};
    }
  }

private:
  static ShardingError unsupported(const Site &site) {
    return {site.location,
            "unsupported sharding " + site.text.str() +
                "; in XLA's notation, only tiled and replicated ones are read"};
  }

  static Attribute expectEnd(const Site &site, hlo::Text &rest,
                             Attribute result) {
    if (!rest.atEnd() && !rest.startsWith("metadata="))
      throw unsupported(site);
    return result;
  }

  /// Translates a tiled sharding. Its mesh has an axis for each dimension of
  /// the tensor, and a last axis for the devices that hold the same shard.
  Attribute readTiles(const Site &site, hlo::Text &text) {
    size_t rank = shapeOf(site.value).size();
    hlo::DeviceArray tiles = {Shape(rank, 1), {0}};
    if (text.take("devices="))
      tiles = text.devices();
    else if (!text.take("replicated"))
      throw unsupported(site);
    if (!text.take("last_tile_dim_replicate") &&
        !text.take("last_tile_dims={replicated}"))
      tiles.shape.push_back(1);
    expectEnd(site, text, {});
    if (tiles.shape.size() != rank + 1)
      throw ShardingError{
          site.location,
          fmt::format("expected {} dimensions in the sharding {}", rank,
                      site.text.str())};
    // The order of the devices that hold the same shard does not matter.
    for (auto *first = tiles.ids.begin(); first != tiles.ids.end();
         first += tiles.shape.back())
      std::sort(first, first + tiles.shape.back());

    StringRef config = site.openDims ? site.openDims.strref() : "";
    Shape open =
        hlo::Text(config.split("unspecified_dims=").second, "").integers();
    SmallVector<std::string> dims;
    for (int64_t dim = 0; dim < static_cast<int64_t>(rank); ++dim)
      dims.push_back(fmt::format("{{\"{}\"{}}}", dim,
                                 llvm::is_contained(open, dim) ? ", ?" : ""));
    return builder.getStringAttr(fmt::format(
        "<@{}, [{}]>", meshOf(tiles, site.location), fmt::join(dims, ", ")));
  }

  const std::string &meshOf(const hlo::DeviceArray &tiles, Location location) {
    auto [mesh, isNew] = meshes.try_emplace(
        {tiles.shape, tiles.ids}, "hlo.tiles" + std::to_string(meshes.size()));
    if (isNew) {
      SmallVector<std::string> axes;
      for (auto [axis, size] : llvm::enumerate(tiles.shape))
        axes.push_back(fmt::format("\"{}\"={}", axis, size));
      sdy::MeshOp::create(builder, location, mesh->second,
                          builder.getStringAttr(fmt::format(
                              "<[{}], device_ids=[{}]>", fmt::join(axes, ", "),
                              fmt::join(tiles.ids, ", "))));
    }
    return mesh->second;
  }

  OpBuilder builder;
  std::map<std::pair<Shape, Shape>, std::string> meshes;
};

/// Whether a sharding is met by any program that runs on one device.
bool suitsOneDevice(const Site &site) {
  StringRef text = site.text.drop_front().ltrim();
  return text.starts_with("replicated") || text.starts_with("manual") ||
         text.starts_with("unknown") ||
         (text.consume_front("maximal device=0") &&
          (text.starts_with("}") || text.starts_with(" ")));
}

} // namespace

void translateHloShardings(ModuleOp module, func::FuncOp entry,
                           int64_t declaredChips, bool ignores) {
  // In a module that XLA has partitioned, the shapes are those of one chip's
  // parts already.
  ignores |= module->hasAttr("mhlo.spmd_parameters_shardings") ||
             module->hasAttr("mhlo.spmd_output_sharding");
  SignatureAttrs marks(entry);
  SmallVector<Site, 0> sites = findSites(entry, marks);
  ignores |= declaredChips == 1 && llvm::all_of(sites, suitsOneDevice);
  Translator translator(module);
  // Translate all shardings before replacing any, because a replacement may
  // erase the value that another one refers to.
  auto texts = llvm::map_to_vector(sites, [&](const Site &site) {
    return ignores ? Attribute() : translator.translate(site);
  });
  for (auto [site, text] : llvm::zip(sites, texts))
    site.replace(text);
}

} // namespace tpuc::shard
