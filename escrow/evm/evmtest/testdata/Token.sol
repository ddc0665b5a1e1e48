// SPDX-License-Identifier: Apache-2.0
// Token.bin is built in this folder, with the npm package solc at 0.8.39, by:
//   solcjs --optimize --bin Token.sol && mv Token_sol_Token.bin Token.bin
pragma solidity ^0.8.20;

/// An ERC-20 for tests. Anyone can mint, and make transfers to an account misbehave.
contract Token {
    enum Fault { None, Revert, ReturnFalse, Skim }

    string public constant name = "Test Token";
    string public constant symbol = "TEST";
    uint8 public constant decimals = 18;
    uint256 public totalSupply;
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(address => uint256)) public allowance;
    mapping(address => Fault) public faultOf;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event Approval(address indexed owner, address indexed spender, uint256 value);

    function mint(address to, uint256 value) external {
        totalSupply += value;
        balanceOf[to] += value;
        emit Transfer(address(0), to, value);
    }

    function setFault(address to, Fault fault) external {
        faultOf[to] = fault;
    }

    function approve(address spender, uint256 value) external returns (bool) {
        allowance[msg.sender][spender] = value;
        emit Approval(msg.sender, spender, value);
        return true;
    }

    function transfer(address to, uint256 value) external returns (bool) {
        return move(msg.sender, to, value);
    }

    function transferFrom(address from, address to, uint256 value) external returns (bool) {
        allowance[from][msg.sender] -= value;
        return move(from, to, value);
    }

    function move(address from, address to, uint256 value) private returns (bool) {
        Fault fault = faultOf[to];
        require(fault != Fault.Revert, "payee is frozen");
        if (fault == Fault.ReturnFalse) return false;
        balanceOf[from] -= value;
        if (fault == Fault.Skim) {
            value -= 1;
            totalSupply -= 1;
        }
        balanceOf[to] += value;
        emit Transfer(from, to, value);
        return true;
    }
}
