// A macro that does no more than a memory's wrapper promises.
module harsh_ram #(parameter DEPTH = 32, WIDTH = 1, ADDRESS = 5) (
  input clk, write_enable, read_enable,
  input [ADDRESS-1:0] write_address, read_address,
  input [WIDTH-1:0] write_data,
  output reg [WIDTH-1:0] read_data
);
  reg [WIDTH-1:0] cells [0:DEPTH-1];
  wire collides = write_enable && write_address == read_address;
  always @(posedge clk) begin
    if (read_enable) read_data <= collides ? {WIDTH{1'bx}} : cells[read_address];
    if (write_enable) cells[write_address] <= write_data;
  end
endmodule
