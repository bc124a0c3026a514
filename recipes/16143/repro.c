/* Go backward through convolution, deconvolution with a bias, convolution, by the C API.
 *
 * The library is opened at run time and its functions are declared here: early wheels ship no
 * headers, and 1.5.1's library is packed so that no linker can read it.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef void *Handle;
enum { CPU = 1, NO_GRADIENT = 0, WRITE_GRADIENT = 1, ARGUMENTS = 7, UNTESTABLE = 125 };
/* MKLDNN gives an array a layout of its own when the channels fill a vector register: 8 floats
 * with AVX2, 16 with AVX-512. The report has 8; the network below has 16, which suits both. */
enum { CHANNELS = 16, SIDE = 10 };

static const char NETWORK[] =
    "{\"nodes\": ["
    "{\"op\": \"null\", \"name\": \"image\", \"inputs\": []},"
    "{\"op\": \"null\", \"name\": \"first_weight\", \"inputs\": []},"
    "{\"op\": \"null\", \"name\": \"first_bias\", \"inputs\": []},"
    "{\"op\": \"Convolution\", \"name\": \"first\", \"inputs\": [[0,0,0], [1,0,0], [2,0,0]],"
    " \"attrs\": {\"kernel\": \"(1,1)\", \"num_filter\": \"1\"}},"
    "{\"op\": \"null\", \"name\": \"middle_weight\", \"inputs\": []},"
    "{\"op\": \"null\", \"name\": \"middle_bias\", \"inputs\": []},"
    "{\"op\": \"Deconvolution\", \"name\": \"middle\", \"inputs\": [[3,0,0], [4,0,0], [5,0,0]],"
    " \"attrs\": {\"kernel\": \"(1,1)\", \"num_filter\": \"16\", \"no_bias\": \"False\"}},"
    "{\"op\": \"null\", \"name\": \"last_weight\", \"inputs\": []},"
    "{\"op\": \"null\", \"name\": \"last_bias\", \"inputs\": []},"
    "{\"op\": \"Convolution\", \"name\": \"last\", \"inputs\": [[6,0,0], [7,0,0], [8,0,0]],"
    " \"attrs\": {\"kernel\": \"(1,1)\", \"num_filter\": \"16\"}}],"
    "\"arg_nodes\": [0, 1, 2, 4, 5, 7, 8], \"heads\": [[9,0,0]],"
    "\"attrs\": {\"mxnet_version\": [\"int\", 10100]}}";

static void *library;
static const char *(*MXGetLastError)(void);
static int (*MXListAllOpNames)(unsigned *count, const char ***names);
static int (*MXSymbolCreateFromJSON)(const char *json, Handle *symbol);
static int (*MXNDArrayCreate)(const unsigned *shape, unsigned dimensions, int device,
                              int device_number, int delay_allocation, Handle *array);
static int (*MXNDArrayWaitToRead)(Handle array);
static int (*MXExecutorBind)(Handle symbol, int device, int device_number, unsigned count,
                             Handle *arguments, Handle *gradients, unsigned *requests,
                             unsigned state_count, Handle *states, Handle *executor);
static int (*MXExecutorForward)(Handle executor, int is_training);
static int (*MXExecutorBackward)(Handle executor, unsigned count, Handle *output_gradients);

static void *loaded(void *address) {
  if (!address) {
    fprintf(stderr, "%s\n", dlerror());
    exit(UNTESTABLE);
  }
  return address;
}
#define LOAD(function) (*(void **)&function = loaded(dlsym(library, #function)))

static void check(int status) {
  if (status != 0) {
    fprintf(stderr, "%s\n", MXGetLastError());
    exit(EXIT_FAILURE);
  }
}

static Handle array(unsigned dimensions, const unsigned *shape) {
  Handle made;
  check(MXNDArrayCreate(shape, dimensions, CPU, 0, 0, &made));
  return made;
}

static Handle bias(unsigned channels) { return array(1, &channels); }

static Handle squares(unsigned count, unsigned channels, unsigned side) {
  return array(4, (unsigned[]){count, channels, side, side});
}

int main(void) {
  library = loaded(dlopen("libmxnet.so", RTLD_NOW));
  LOAD(MXGetLastError);
  LOAD(MXListAllOpNames);
  LOAD(MXSymbolCreateFromJSON);
  LOAD(MXNDArrayCreate);
  LOAD(MXNDArrayWaitToRead);
  LOAD(MXExecutorBind);
  LOAD(MXExecutorForward);
  LOAD(MXExecutorBackward);

  /* 1.1.0 knows its convolutions only once the operators have been listed. */
  unsigned operator_count;
  const char **operators;
  check(MXListAllOpNames(&operator_count, &operators));

  Handle network, executor;
  check(MXSymbolCreateFromJSON(NETWORK, &network));
  Handle arguments[ARGUMENTS] = {
      squares(1, 3, SIDE),
      squares(1, 3, 1), bias(1),
      squares(1, CHANNELS, 1), bias(CHANNELS),
      squares(CHANNELS, CHANNELS, 1), bias(CHANNELS),
  };
  /* Asking for the first weight's gradient takes the backward pass through all three layers. */
  Handle gradients[ARGUMENTS] = {NULL, squares(1, 3, 1)};
  unsigned requests[ARGUMENTS] = {NO_GRADIENT, WRITE_GRADIENT};
  Handle output_gradient = squares(1, CHANNELS, SIDE);

  check(MXExecutorBind(network, CPU, 0, ARGUMENTS, arguments, gradients, requests, 0, NULL,
                       &executor));
  check(MXExecutorForward(executor, 1));
  check(MXExecutorBackward(executor, 1, &output_gradient));
  check(MXNDArrayWaitToRead(gradients[1]));
  return EXIT_SUCCESS;
}
