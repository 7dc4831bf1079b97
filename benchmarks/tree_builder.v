// Plays steps.txt into a tree builder, and prints the cycles and the tree of each token.
// A line is a kind (0 a table write, 1 the node, 2 a token to count, 3 one to build) and two numbers.
`timescale 1ns / 1ps
module bench;
  reg clk = 0, rst = 1, table_valid = 0, token_valid = 0;
  reg [11:0] node;
  reg [127:0] first;
  reg [31:0] second;
  wire token_ready, tree_valid;
  wire [`HEADER_BITS-1:0] header;
  wire [127:0] replicas;
  integer steps, kind, cycles;

  relayfab_treebuilder builder(
    .clk(clk), .rst(rst), .node(node), .idle(), .faults(),
    .table_valid(table_valid), .table_address(first[19:0]), .table_data(second),
    .token_valid(token_valid), .token_ready(token_ready), .token_experts(first), .token_last(second[0]),
    .tree_valid(tree_valid), .tree_ready(1'b1), .tree_header(header), .tree_replicas(replicas), .tree_last());

  task tick;
    begin
      #1 clk = 1;
      #1 clk = 0;
      cycles = cycles + 1;
      {rst, table_valid, token_valid} = 0;
    end
  endtask

  reg [127:0] read_first;
  reg [31:0] read_second;
  initial begin
    steps = $fopen("steps.txt", "r");
    tick;
    while ($fscanf(steps, "%h %h %h", kind, read_first, read_second) == 3) begin
      {first, second} = {read_first, read_second};
      if (kind == 1) node = first[11:0];
      table_valid = kind == 0;
      token_valid = kind >= 2;
      cycles = 0;
      tick;
      while (!token_ready) begin
        if (tree_valid) $display("tree %0d %h %h", cycles + 1, header, replicas);
        tick;
      end
      if (kind == 2) $display("counted %0d", cycles);
    end
    $finish;
  end
endmodule
