// The MPI-IO patterns that need most from a filesystem.
//
//   mpirun mpi_io DIRECTORY...
//
// Rank i works in DIRECTORY i, modulo their number; by default in $WARREN_MOUNT. Each file that it
// leaves holds the 32-bit integers 1, 2, 3, ... in order.

#include <mpi.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <vector>

namespace {

using Words = std::vector<int32_t>;

constexpr int kRecordWords = 250;  // 1,000 bytes, so that ranks share every page.
constexpr int kRecordBytes = kRecordWords * sizeof(int32_t);
constexpr int kRecordsPerRank = 100;

void require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "mpi_io: " << what << '\n';
  MPI_Abort(MPI_COMM_WORLD, 1);
}

Words record(int index) {
  Words words(kRecordWords);
  std::iota(words.begin(), words.end(), index * kRecordWords + 1);
  return words;
}

class Rank {
 public:
  Rank() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  }

  [[nodiscard]] int number() const { return rank_; }

  // Opens the file, runs `pattern`, and checks the result without reopening.
  void run(const char* name, void (Rank::*pattern)()) {
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file_);
    (this->*pattern)();
    MPI_File_set_view(file_, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_sync(file_);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file_);
    check_contents();
    MPI_File_close(&file_);
  }

  void independent() {
    MPI_File_set_size(file_, MPI_Offset{kRecordBytes} * ranks_);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = rank_; index < records(); index += ranks_) {
      MPI_File_write_at(file_, MPI_Offset{index} * kRecordBytes, record(index).data(), kRecordWords,
                        MPI_INT32_T, MPI_STATUS_IGNORE);
    }
  }

  // ROMIO sieves this: lock, read the whole span, change its own records, write the span back.
  void strided() {
    const Words words = view_own_records();
    MPI_File_write(file_, words.data(), static_cast<int>(words.size()), MPI_INT32_T,
                   MPI_STATUS_IGNORE);
  }

  void collective() {
    const Words words = view_own_records();
    MPI_File_write_all(file_, words.data(), static_cast<int>(words.size()), MPI_INT32_T,
                       MPI_STATUS_IGNORE);
  }

  // The shared pointer is a counter in a side file, changed under a lock and never synced.
  void shared_pointer() {
    for (int index = rank_; index < records(); index += ranks_) {
      MPI_File_write_ordered(file_, record(index).data(), kRecordWords, MPI_INT32_T,
                             MPI_STATUS_IGNORE);
    }
  }

 private:
  [[nodiscard]] int records() const { return ranks_ * kRecordsPerRank; }

  Words view_own_records() {
    MPI_Datatype stripes = MPI_DATATYPE_NULL;
    MPI_Type_vector(kRecordsPerRank, kRecordWords, kRecordWords * ranks_, MPI_INT32_T, &stripes);
    MPI_Type_commit(&stripes);
    MPI_File_set_view(file_, MPI_Offset{rank_} * kRecordBytes, MPI_INT32_T, stripes, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&stripes);
    Words words;
    for (int index = rank_; index < records(); index += ranks_) {
      const Words next = record(index);
      words.insert(words.end(), next.begin(), next.end());
    }
    return words;
  }

  void check_contents() {
    MPI_Offset size = 0;
    MPI_File_get_size(file_, &size);
    require(size == MPI_Offset{records()} * kRecordBytes, "the file has the wrong size");
    Words expected(size / sizeof(int32_t));
    std::iota(expected.begin(), expected.end(), 1);
    Words found(expected.size());
    MPI_File_read_at(file_, 0, found.data(), static_cast<int>(found.size()), MPI_INT32_T,
                     MPI_STATUS_IGNORE);
    require(found == expected, "the file has wrong bytes");
  }

  int rank_ = 0;
  int ranks_ = 0;
  MPI_File file_ = MPI_FILE_NULL;
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  Rank rank;
  const char* directory =
      argc > 1 ? argv[1 + rank.number() % (argc - 1)] : std::getenv("WARREN_MOUNT");
  require(directory != nullptr, "give a directory, or set WARREN_MOUNT");
  // MPI wants the same file name on every rank.
  std::error_code error;
  std::filesystem::current_path(directory, error);
  require(!error, "cannot enter the directory");

  rank.run("independent", &Rank::independent);
  rank.run("strided", &Rank::strided);
  rank.run("collective", &Rank::collective);
  rank.run("shared_pointer", &Rank::shared_pointer);
  MPI_Finalize();
}
