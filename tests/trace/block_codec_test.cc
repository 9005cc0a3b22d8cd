#include "trace/block_codec.h"

#include <deque>

#include "tests/support/property.h"
#include "tests/support/traces.h"
#include "trace/compression.h"
#include "trace/varint.h"

namespace steptrace {
namespace {

// A block with any shapes, times and values that the codec accepts, and its dictionary.
class AnyBlock {
 public:
  AnyBlock() {
    std::vector<const pb::Shape*> shapes;
    std::vector<int> widths;
    for (int64_t left = Pick(1, 8); left > 0; --left) {
      shapes.push_back(&shapes_.emplace_back(AnyShape(widths.emplace_back())));
    }
    packed_ = PackShapes(shapes);
    for (size_t at = 0; at < shapes.size(); ++at)
      events.shapes.push_back({packed_.refs[at], shapes[at]});
    events.texts = *rc::gen::nonEmpty<std::vector<std::string>>();

    const int64_t unit = OneIn(2) ? 1000 : 1;
    const int64_t scale = (int64_t{1} << Pick(1, 58)) / unit;
    const int64_t origin = Pick(-kTimeLimit / 2, kTimeLimit / 2);
    for (int64_t left = Pick(1, 200); left > 0; --left) {
      const auto shape = static_cast<uint32_t>(Pick(0, std::ssize(shapes) - 1));
      const int64_t duration =
          shapes[shape]->has_duration() ? unit * Pick(0, scale >> Pick(0, 6)) : 0;
      events.events.push_back({origin + unit * Pick(0, scale), duration, shape});
    }
    if (OneIn(2)) std::ranges::sort(events.events, {}, &BlockEvents::Event::start_ns);
    for (const BlockEvents::Event& event : events.events) {
      for (int field = 0; field < widths[event.shape]; ++field) events.values.push_back(AnyValue());
    }
  }

  Dictionary MakeDictionary() const {
    return Dictionary([this](uint64_t hash) -> absl::StatusOr<std::string> {
      if (hash != packed_.chunks[0].hash()) return absl::NotFoundError("no such chunk");
      return packed_.chunks[0].data();
    });
  }

  BlockEvents events;

 private:
  static pb::Shape AnyShape(int& width) {
    pb::Shape shape;
    shape.set_phase(*rc::gen::element<std::string>("X", "i", "f"));
    shape.set_has_duration(shape.phase() == "X");
    shape.set_thread(std::to_string(Pick(0, 1)));
    for (int64_t left = Pick(0, 4); left > 0; --left) {
      pb::Field& field = *shape.add_fields();
      field.set_key(std::to_string(Pick(0, 3)));
      if (OneIn(4)) field.set_json("true");
      width += field.json().empty();
    }
    return shape;
  }

  Value AnyValue() const {
    if (OneIn(4)) return TextValue(static_cast<uint32_t>(Pick(0, std::ssize(events.texts) - 1)));
    if (OneIn(2) && !events.values.empty() && !IsText(events.values.back()))
      return events.values.back();
    return std::max(*rc::gen::arbitrary<int64_t>(), kFirstText + (int64_t{1} << 32));
  }

  std::deque<pb::Shape> shapes_;
  PackedShapes packed_;
};

RC_GTEST_PROP(BlockCodec, GivesBackWhatWentIn, ()) {
  const AnyBlock original;
  Dictionary dictionary = original.MakeDictionary();
  const BlockEvents decoded = Must(DecodeBlock(EncodeBlock(original.events), dictionary));
  RC_ASSERT(decoded.events == original.events.events);
  RC_ASSERT(decoded.values == original.events.values);
  RC_ASSERT(decoded.texts == original.events.texts);
  RC_ASSERT(decoded.shapes.size() == original.events.shapes.size());
  for (size_t at = 0; at < decoded.shapes.size(); ++at) {
    RC_ASSERT(decoded.shapes[at].shape->SerializeAsString() ==
              original.events.shapes[at].shape->SerializeAsString());
  }
}

void FlipABit(std::string& bytes) {
  char& byte = bytes[Pick(0, std::ssize(bytes) - 1)];
  byte = static_cast<char>(byte ^ (1 << Pick(0, 7)));
}

RC_GTEST_PROP(BlockCodec, NoticesAnyFlippedBit, ()) {
  pb::Block block = EncodeBlock(AnyBlock().events);
  FlipABit(*block.mutable_data());
  RC_ASSERT(absl::IsDataLoss(CheckBlock(block)));
}

RC_GTEST_PROP(BlockCodec, KeepsWithinItsBoundsWhenDamageHasAValidChecksum, ()) {
  const AnyBlock original;
  pb::Block block = EncodeBlock(original.events);
  if (OneIn(2)) {
    FlipABit(*block.mutable_data());
  } else {
    // Under the compression, where zstd cannot notice.
    ByteReader data(std::string_view(block.data()).substr(1));
    const std::string_view frame = data.Sized();
    std::string structure = Must(Decompress(frame));
    FlipABit(structure);
    ByteWriter damaged;
    damaged.Byte(kBlockVersion);
    damaged.Sized(Compress(structure));
    damaged.Raw({frame.data() + frame.size(), block.data().data() + block.data().size()});
    block.set_data(std::string(damaged.bytes()));
  }
  block.set_checksum(Hash(block.data()));
  Dictionary dictionary = original.MakeDictionary();
  const absl::StatusOr<BlockEvents> decoded = DecodeBlock(block, dictionary);
  if (!decoded.ok()) return;
  RC_ASSERT(decoded->events.size() == block.events());
  for (const BlockEvents::Event& event : decoded->events) {
    RC_ASSERT(event.shape < decoded->shapes.size());
    RC_ASSERT(event.start_ns >= block.start_ns());
    RC_ASSERT(event.start_ns + event.duration_ns <= block.end_ns());
  }
}

TEST(BlockCodec, RefusesALaterVersionByName) {
  pb::Block block = Encoded(Kineto().Step(1, 0, 10).Text()).batches[0].blocks(0);
  (*block.mutable_data())[0] = 2;
  block.set_checksum(Hash(block.data()));
  EXPECT_THAT(Message(CheckBlock(block)), testing::HasSubstr("format 2"));
}

}  // namespace
}  // namespace steptrace
