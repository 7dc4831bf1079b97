// One direction of a line with its two transceivers. The receiver's clock is the transmitter's.
// A bench sets the registers in the first group.
`timescale 1ps / 1ps
module fibre #(parameter BITS = 32, DELAY = 4, SEED = 1) (
  output reg clk = 0,
  input [BITS-1:0] tx_data,
  output reg tx_ready = 1,
  output reg [BITS-1:0] rx_data = 0,
  output reg rx_valid = 0,
  input rx_slip
);
  integer half_period = 500;
  integer words_per_error = 0;  // on average; 0 for none
  integer words_per_pause = 0;  // of a gearbox
  integer offset = 0;           // the bits by which the receiver's words are out of step
  reg slips = 1;                // 0 for a transceiver that aligns words itself
  reg noise = 0, stopped = 0;
  reg dark = 0, valid_in_the_dark = 1;

  integer seed = SEED, flipped = 0, since_pause = 0, slot = 0, i;
  reg [BITS-1:0] flying [0:DELAY-1];
  reg [BITS-1:0] word, previous = 0;
  initial for (i = 0; i < DELAY; i = i + 1) flying[i] = 0;

  always #(half_period) clk = !clk && !stopped;

  always @(posedge clk) begin
    since_pause = since_pause + 1 == words_per_pause ? 0 : since_pause + 1;
    tx_ready <= words_per_pause == 0 || since_pause != 0;
    rx_valid <= tx_ready && (valid_in_the_dark || !dark);
    if (slips && rx_slip === 1) offset = (offset + 1) % BITS;
    if (tx_ready) begin
      word = flying[slot];
      flying[slot] = ^tx_data === 1'bx ? {BITS{1'b1}} : tx_data;  // before its reset
      slot = (slot + 1) % DELAY;
      if (noise) for (i = 0; i < BITS; i = i + 16) word[i +: 16] = $random(seed);
      if (words_per_error != 0) if ({$random(seed)} % words_per_error == 0) begin
        word = word ^ ({{BITS{1'b0}}, 1'b1} << {$random(seed)} % BITS);
        flipped = flipped + 1;
      end
      rx_data <= dark ? 0 : {word, previous} >> offset;
      previous = word;
    end
  end
endmodule
